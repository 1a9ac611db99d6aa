SELECT s.*, r.status AS _status$more
FROM $stars AS s
JOIN $results AS r ON r._healpix_29 = s._healpix_29 AND r._star_key = s._star_key
ORDER BY s.source_id
LIMIT $limit
