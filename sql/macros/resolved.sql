-- The mean A_V of a release's stars in square cells of a gnomonic (TAN) projection about their middle, with x toward
-- the west and y toward the north. On average a disk's stars lie behind half of its dust, so `disk := true` doubles
-- the values to give the whole column (Gordon et al. 2016). Like the paper, it takes the stars that are detected in four
-- bands. Version 0.1.0 did not count detections, so for its fits every band counts.
CREATE OR REPLACE MACRO av_map(
    release_name, config_name, cell_arcsec, disk := false, poor_fits := false, min_detected := 4
) AS TABLE
WITH chosen AS (
    SELECT radians(ra) AS alpha, radians(dec) AS delta, av_mean * CASE WHEN disk THEN 2 ELSE 1 END AS av
    FROM fits
    WHERE release = release_name AND config = config_name AND (status = 'ok' OR (poor_fits AND status = 'poor_fit'))
        AND coalesce(n_detected, n_bands) >= min_detected
), middle AS (
    SELECT round(atan2(v, u), 9) AS alpha0, round(atan2(w, sqrt(u * u + v * v)), 9) AS delta0,
        radians(cell_arcsec / 3600) AS side
    FROM (SELECT sum(cos(delta) * cos(alpha)) AS u, sum(cos(delta) * sin(alpha)) AS v, sum(sin(delta)) AS w FROM chosen)
), projected AS (
    SELECT av, alpha0, delta0, side,
        sin(delta0) * sin(delta) + cos(delta0) * cos(delta) * cos(alpha - alpha0) AS nearness,
        cos(delta) * sin(alpha - alpha0) / nearness AS east,
        (cos(delta0) * sin(delta) - sin(delta0) * cos(delta) * cos(alpha - alpha0)) / nearness AS north
    FROM chosen, middle
), cells AS (
    SELECT round(-east / side)::BIGINT AS x, round(north / side)::BIGINT AS y, alpha0, delta0, side,
        count(*) AS n_stars, avg(av) AS av_mean, stddev(av) / sqrt(count(*)) AS av_mean_error
    FROM projected
    WHERE CASE WHEN nearness > 0 THEN true
        WHEN nearness IS NULL THEN error('These stars have no sky positions, which a map needs.')
        ELSE error('These stars span more than a hemisphere, which no flat map can show.') END
    GROUP BY x, y, alpha0, delta0, side
)
SELECT x, y,
    (degrees(alpha0 + atan2(-x * side, cos(delta0) - y * side * sin(delta0))) + 360) % 360 AS ra,
    degrees(asin((sin(delta0) + y * side * cos(delta0)) / sqrt(1 + (x * side) ** 2 + (y * side) ** 2))) AS dec,
    n_stars, av_mean, av_mean_error, (degrees(alpha0) + 360) % 360 AS middle_ra, degrees(delta0) AS middle_dec
FROM cells
ORDER BY y, x;
