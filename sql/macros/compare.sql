-- Differences between two tables of stars with fits. A shift is the change in the median, after less before.
-- Sigmas measure it in half-widths of the earlier 68% interval. Stars that did not change are left out.

-- `old_ids` and `new_ids` have a line for each star whose id changes. An empty new id means that the star is gone.
CREATE OR REPLACE MACRO _id_pairs(old_ids, new_ids) AS TABLE
SELECT unnest(string_split(old_ids, chr(10))) AS old_id, unnest(string_split(new_ids, chr(10))) AS new_id;

-- This macro and the next take the names of tables.
CREATE OR REPLACE MACRO _with_later_ids(stars_table, pairs_table) AS TABLE
SELECT s.*, if(old_id IS NULL, source_id, cast_to_type(nullif(new_id, ''), source_id)) AS later_id
FROM query_table(stars_table) AS s
LEFT JOIN query_table(pairs_table) ON old_id = source_id::VARCHAR;

CREATE OR REPLACE MACRO _compare(earlier_table, later_table) AS TABLE
SELECT coalesce(y.source_id, x.source_id) AS source_id, x.source_id AS source_id_before,
    CASE WHEN x._star_key IS NULL THEN 'added' WHEN y._star_key IS NULL THEN 'removed' ELSE 'changed' END AS change,
    coalesce(y.ra, x.ra) AS ra, coalesce(y.dec, x.dec) AS dec, x.status AS status_before, y.status AS status_after,
    x.distance_p50 AS distance_before, y.distance_p50 AS distance_after, x.av_p50 AS av_before, y.av_p50 AS av_after,
    y.distance_p50 - x.distance_p50 AS distance_shift, distance_shift / nullif((x.distance_p84 - x.distance_p16) / 2, 0) AS distance_sigmas,
    y.av_p50 - x.av_p50 AS av_shift, av_shift / nullif((x.av_p84 - x.av_p16) / 2, 0) AS av_sigmas,
    y.rv_p50 - x.rv_p50 AS rv_shift, rv_shift / nullif((x.rv_p84 - x.rv_p16) / 2, 0) AS rv_sigmas,
    y.mini_p50 - x.mini_p50 AS mini_shift, mini_shift / nullif((x.mini_p84 - x.mini_p16) / 2, 0) AS mini_sigmas,
    y.feh_p50 - x.feh_p50 AS feh_shift, feh_shift / nullif((x.feh_p84 - x.feh_p16) / 2, 0) AS feh_sigmas,
    y.loga_p50 - x.loga_p50 AS loga_shift, loga_shift / nullif((x.loga_p84 - x.loga_p16) / 2, 0) AS loga_sigmas,
    y.logt_p50 - x.logt_p50 AS logt_shift, logt_shift / nullif((x.logt_p84 - x.logt_p16) / 2, 0) AS logt_sigmas,
    y.logg_p50 - x.logg_p50 AS logg_shift, logg_shift / nullif((x.logg_p84 - x.logg_p16) / 2, 0) AS logg_sigmas,
    y.logl_p50 - x.logl_p50 AS logl_shift, logl_shift / nullif((x.logl_p84 - x.logl_p16) / 2, 0) AS logl_sigmas,
    y.log_evidence - x.log_evidence AS log_evidence_shift, x.selected OR y.selected AS selected
FROM query_table(earlier_table) AS x
FULL JOIN query_table(later_table) AS y ON x.later_id = y.source_id
WHERE x._star_key IS DISTINCT FROM y._star_key OR x.config_key <> y.config_key;
