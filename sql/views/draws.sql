-- The lists are indexed, and their length comes from the settings, so that a query reads only those that it names.
-- These macros take the name of a table.
CREATE OR REPLACE MACRO _unpacked_draws(fits_table) AS TABLE
SELECT release, config, source_id, (n - 1)::INTEGER AS draw,
    draw_model_id[n] AS model_id, draw_distance[n] AS distance, draw_av[n] AS av, draw_rv[n] AS rv,
    coalesce(draw_dlogl[n], 0) AS dlogl, coalesce(draw_dlogt[n], 0) AS dlogt, coalesce(draw_dfeh[n], 0) AS dfeh,
    draw_place[n] AS place, grid, grid_number, ra, dec, l, b, _healpix_29
FROM (
    SELECT *, list_position($field_grids, grid) AS grid_number,
        unnest(generate_series(1, if(chi2_min IS NULL, 0, $n_draws[list_position($keys, config_key)]))) AS n
    FROM query_table(fits_table)
);

-- As in fitter/derived.py.
CREATE OR REPLACE MACRO _log_ageing(age_gyr, shift_gyr) AS
    log10(greatest(greatest(age_gyr, 13.8) - abs(greatest(age_gyr, 13.8) - abs(age_gyr + shift_gyr)), age_gyr / 100) / age_gyr);

-- An inner join on one small integer is a look-up in an array. Row 0, with no labels, serves resolved stars.
CREATE OR REPLACE MACRO _labelled_draws(fits_table) AS TABLE
SELECT release, config, source_id, draw, model_id, distance, av, rv, $derived,
    COLUMNS('^d(mini|feh|log[atgl])$$')::FLOAT, grid, ra, dec, l, b, _healpix_29
FROM (
    SELECT * EXCLUDE (dlogl, dlogt, dfeh), $differences
    FROM _unpacked_draws(fits_table) AS d
    JOIN (
        SELECT model_id * len($field_grids) + list_position($field_grids, grid) AS model_row,
            COLUMNS('^log[atgl]$$|_slope\d$$')
        FROM _field_models WHERE grid IN $field_grids
        UNION ALL BY NAME SELECT 0 AS model_row
    ) ON model_row = coalesce(model_id * len($field_grids) + grid_number, 0)
);

CREATE OR REPLACE VIEW draws WITH (defer_binding = true) AS FROM _labelled_draws('fits_with_draws');

-- The rows of `draws` for the stars that a table lists in its column `source_id`. A join with `draws` itself would
-- first unpack the draws of every star.
CREATE OR REPLACE MACRO draws_of(ids_table) AS TABLE
WITH _chosen AS (FROM fits_with_draws WHERE source_id IN (SELECT source_id FROM query_table(ids_table)))
FROM _labelled_draws('_chosen');
