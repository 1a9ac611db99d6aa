-- Every view of stars or fits reads `_stars`. It keeps its columns, and is left with the sampled rows.
CREATE TEMP TABLE _no_stars AS FROM _stars LIMIT 0;
CREATE OR REPLACE VIEW _stars AS FROM _no_stars UNION ALL BY NAME SELECT release, source_id, $inputs FROM _sampled;
