SELECT count(*) FILTER (change = 'added'), count(*) FILTER (change = 'removed'), count(*) FILTER (change = 'changed'),
    count(*) FILTER (has_new_status)
FROM _differences
