-- The middle of the stars' bounding box in three dimensions, which knows no seam at longitude 0 or at the poles.
WITH places AS $materialized (
    SELECT *, cos(radians(lat)) * cos(radians(lon)) AS u, cos(radians(lat)) * sin(radians(lon)) AS v,
        sin(radians(lat)) AS w
    FROM (SELECT $longitude AS lon, $latitude AS lat FROM $stars)  -- a catalog may have its own lon and lat
), middle AS (
    SELECT (degrees(atan2(v, u)) + 360) % 360 AS longitude, degrees(atan2(w, sqrt(u * u + v * v))) AS latitude
    FROM (SELECT min(u) + max(u) AS u, min(v) + max(v) AS v, min(w) + max(w) AS w FROM places)
)
SELECT any_value(longitude) AS longitude, any_value(latitude) AS latitude,
    max(separation_deg(lon, lat, longitude, latitude)) AS radius, count(*) AS n_stars
FROM places, middle
