SELECT release, status, count(*) FROM ($stars) JOIN $results USING (_star_key) GROUP BY ALL
