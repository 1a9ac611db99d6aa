-- Each release under each of its configs, with the fits that are running and their pace in stars a second.
WITH pace AS (
    SELECT release, config_key, count_if(alive) AS n_running,
        sum(n_fitted / seconds) FILTER (alive AND n_fitted > 0) AS current_rate,
        arg_max(n_fitted / seconds, started_at) FILTER (n_fitted > 0) AS latest_rate
    FROM (SELECT *, list_contains($alive::VARCHAR[], run_id) AS alive FROM runs)
    GROUP BY ALL
), config_pace AS (
    SELECT config_key, max(latest_rate) AS config_rate FROM pace GROUP BY ALL
)
SELECT r.release, c.config, c.config_key, coalesce(c.superseded, false), coalesce(n_running, 0),
    coalesce(current_rate, latest_rate, config_rate)
FROM releases AS r
LEFT JOIN configs AS c ON list_contains(c.releases, r.release)
LEFT JOIN pace ON pace.release = r.release AND pace.config_key = c.config_key
LEFT JOIN config_pace ON config_pace.config_key = c.config_key
ORDER BY r.created_at, c.created_at
