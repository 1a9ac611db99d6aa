-- The selected stars with what a fit reads, along the Galactic HEALPix curve. Stars with the same inputs count once.
SELECT DISTINCT ON (_galactic_29, _star_key) _star_key::BLOB AS _star_key, $inputs
FROM $selected AS selected
ORDER BY _galactic_29, _star_key
