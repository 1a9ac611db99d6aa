-- The selected stars that belong to a group, with what a fit reads, in an order that only their contents decide.
SELECT _group::VARCHAR AS _label, * EXCLUDE (_group)
FROM (SELECT $group AS _group, source_id, _star_key::BLOB AS _star_key, $inputs FROM $selected AS selected)
WHERE _group IS NOT NULL
ORDER BY _group, _label, _star_key, source_id
