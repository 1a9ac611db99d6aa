-- Results are wide, so they must stream past the stars in a join, and never be held in memory. The planner does that
-- when it believes that they far outnumber the stars.
CREATE OR REPLACE MACRO _result_files(patterns) AS TABLE
FROM read_parquet(
    [_path(pattern) FOR pattern IN patterns], hive_partitioning = false, explicit_cardinality = 1000000000000
);

-- The same, less any files whose numbers lie in the retired ranges. The test is made once for each file.
CREATE OR REPLACE MACRO _unretired_files(patterns, retired) AS TABLE
FROM read_parquet(
    [_path(pattern) FOR pattern IN patterns], hive_partitioning = false, explicit_cardinality = 1000000000000
)
WHERE NOT list_bool_or([parse_filename(filename, true)::BIGINT BETWEEN span[1] AND span[2] FOR span IN retired]);

CREATE OR REPLACE VIEW _no_results AS
SELECT NULL::VARCHAR AS config, NULL::VARCHAR AS config_key, NULL::VARCHAR AS grid,
    NULL::VARCHAR[] AS _releases, NULL::BOOLEAN AS _superseded,
    NULL::DOUBLE AS _ra, NULL::DOUBLE AS _dec, NULL::BIGINT AS _healpix_29, NULL::UUID AS _star_key,
    NULL::VARCHAR AS status, NULL::SMALLINT AS n_bands, NULL::SMALLINT AS n_detected,
    NULL::FLOAT AS chi2_min, NULL::FLOAT AS p_value, NULL::FLOAT AS log_evidence, NULL::FLOAT AS ess,
    $summaries,
    NULL::INTEGER AS best_place, NULL::FLOAT AS best_dlogl, NULL::FLOAT AS gaia_blending,
    NULL::FLOAT AS p_white_dwarf, NULL::VARCHAR AS dust_prior,
    NULL::INTEGER[] AS draw_model_id, NULL::FLOAT[] AS draw_distance, NULL::FLOAT[] AS draw_av, NULL::FLOAT[] AS draw_rv,
    NULL::INTEGER[] AS draw_place, NULL::FLOAT[] AS draw_dlogl, NULL::FLOAT[] AS draw_dlogt, NULL::FLOAT[] AS draw_dfeh
LIMIT 0;

CREATE OR REPLACE VIEW _results WITH (defer_binding = true) AS
(FROM _no_results)$results;

-- The key alone identifies a result. Joining on the position too lets a region of stars skip the results elsewhere.
CREATE OR REPLACE VIEW _fits WITH (defer_binding = true) AS
SELECT s.release, r.config, s.source_id, s.ra, s.dec, s.l, s.b,
    r.* EXCLUDE (config, config_key, grid, _releases, _ra, _dec, _healpix_29, _star_key),
    r.grid, r.config_key, $healpix
FROM _results AS r
JOIN _placed_stars AS s ON s._star_key = r._star_key AND s._healpix_29 = r._healpix_29
    AND s.ra $equals r._ra AND s.dec $equals r._dec
WHERE list_contains(r._releases, s.release);

CREATE OR REPLACE VIEW fits_with_draws WITH (defer_binding = true) AS
SELECT * EXCLUDE (_superseded) FROM _fits WHERE NOT _superseded;

CREATE OR REPLACE VIEW fits WITH (defer_binding = true) AS
SELECT * EXCLUDE ($draw_lists) FROM fits_with_draws;

CREATE OR REPLACE VIEW superseded_fits WITH (defer_binding = true) AS
SELECT * EXCLUDE (_superseded, $draw_lists) FROM _fits WHERE _superseded;

-- How far a value lies from its model's, at a packed place in the cell. As in fitter/derived.py.
CREATE OR REPLACE MACRO _shift(place, a, b, c, d) AS coalesce(
    (a * ((place & 15) - 7.5) + b * ((place >> 4 & 15) - 7.5) + c * ((place >> 8 & 15) - 7.5) + d * ((place >> 12) - 7.5)) / 16, 0
);

CREATE OR REPLACE VIEW configs WITH (defer_binding = true) AS
SELECT * REPLACE (created_at::TIMESTAMP AS created_at) FROM (
(SELECT NULL::VARCHAR AS config, NULL::VARCHAR AS config_key, NULL::VARCHAR AS created_at, NULL::VARCHAR AS engine,
    NULL::VARCHAR AS grid, NULL::VARCHAR[] AS bands, NULL::VARCHAR AS settings,
    NULL::VARCHAR[] AS releases, NULL::BOOLEAN AS superseded
LIMIT 0)$configs
);

CREATE OR REPLACE VIEW pending WITH (defer_binding = true) AS
SELECT s.release, c.config, s.source_id, s.ra, s.dec, s.l, s.b, $healpix
FROM _placed_stars AS s
JOIN (SELECT config, config_key, unnest(releases) AS release FROM configs WHERE NOT superseded) AS c USING (release)
ANTI JOIN _results AS r ON r._star_key = s._star_key AND r.config = c.config AND r.config_key = c.config_key;

CREATE OR REPLACE VIEW runs WITH (defer_binding = true) AS
FROM read_json(_path('runs/*.json'), format = 'newline_delimited', hive_partitioning = false, columns = {
    run_id: 'VARCHAR', started_at: 'TIMESTAMP', release: 'VARCHAR', config: 'VARCHAR', config_key: 'VARCHAR',
    selection: 'VARCHAR', outcome: 'VARCHAR', n_pending: 'BIGINT', n_fitted: 'BIGINT', n_failed: 'BIGINT',
    seconds: 'DOUBLE', threads: 'INTEGER', error: 'VARCHAR', catalogdb_version: 'VARCHAR',
    algorithm_version: 'INTEGER', versions: 'MAP(VARCHAR, VARCHAR)'
})
WHERE parse_filename(filename, true) = run_id;  -- and not a stray copy
