-- One side of a comparison, in one stretch of sky.
(SELECT s.source_id::$id_type AS source_id, s.ra, s.dec, s._star_key, $selected AS selected,
    r.config_key, r.status, r.log_evidence, $percentiles
FROM $stars AS s
$kind JOIN $results AS r ON r._star_key = s._star_key)
