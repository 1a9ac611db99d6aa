-- Differences between two whole releases or configs. compare.sql has their columns.

CREATE OR REPLACE MACRO _diff_side(of_release, of_config) AS TABLE
SELECT s.source_id, s.ra, s.dec, s._star_key, true AS selected, r.* EXCLUDE (_star_key)
FROM (FROM _stars WHERE release = of_release) AS s
LEFT JOIN (FROM _results WHERE config = of_config AND list_contains(_releases, of_release)) AS r
    ON r._star_key = s._star_key;

CREATE OR REPLACE MACRO _diff_renamed(
    release_before, config_before, release_after, config_after, fitted_only, old_ids, new_ids
) AS TABLE
WITH pairs AS (FROM _id_pairs(old_ids, new_ids)),
    side AS (FROM _diff_side(release_before, config_before) WHERE status IS NOT NULL OR NOT fitted_only),
    earlier AS (FROM _with_later_ids('side', 'pairs')),
    later AS (FROM _diff_side(release_after, config_after) WHERE status IS NOT NULL OR NOT fitted_only)
SELECT * EXCLUDE (selected) FROM _compare('earlier', 'later');

CREATE OR REPLACE MACRO _diff(release_before, config_before, release_after, config_after, fitted_only) AS TABLE
SELECT * EXCLUDE (source_id_before)
FROM _diff_renamed(release_before, config_before, release_after, config_after, fitted_only, NULL, NULL);

-- A star has changed if an input of its fit has.
CREATE OR REPLACE MACRO diff_releases(release_before, release_after, of_config) AS TABLE
FROM _diff(release_before, of_config, release_after, of_config, false);

-- A star is added or removed if only one of the configs has fitted it.
CREATE OR REPLACE MACRO diff_configs(config_before, config_after, of_release) AS TABLE
FROM _diff(of_release, config_before, of_release, config_after, true);
