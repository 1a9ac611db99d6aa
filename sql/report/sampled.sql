SELECT release, source_id, $inputs, status, n_bands, chi2_min, COLUMNS('_p(16|50|84)$$')
FROM $rows
WHERE $picked AND chi2_min IS NOT NULL
