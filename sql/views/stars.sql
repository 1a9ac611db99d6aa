-- Views bind when they are queried, so opening a database reads no Parquet.
-- A first branch without rows fixes the order of a view's columns, and keeps them when the database is empty.
CREATE OR REPLACE MACRO _parquet(pattern) AS TABLE FROM read_parquet(_path(pattern), hive_partitioning = false);

CREATE OR REPLACE VIEW _stars WITH (defer_binding = true) AS
(SELECT NULL::VARCHAR AS release, NULL::BIGINT AS source_id, NULL::DOUBLE AS ra, NULL::DOUBLE AS dec,
    NULL::DOUBLE AS l, NULL::DOUBLE AS b, NULL::DOUBLE AS parallax, NULL::DOUBLE AS parallax_error,
    NULL::BIGINT AS _healpix_29, NULL::BIGINT AS _galactic_29, NULL::UUID AS _star_key
LIMIT 0)$stars;

-- _sky_29 is _healpix_29, or NULL for a star without a position.
CREATE OR REPLACE VIEW _placed_stars WITH (defer_binding = true) AS
SELECT *, _healpix_29 AS _sky_29 FROM _stars$placeless;

CREATE OR REPLACE VIEW stars WITH (defer_binding = true) AS
SELECT * EXCLUDE (_healpix_29, _sky_29, _galactic_29, _star_key), $healpix, _galactic_29 FROM _placed_stars AS s;

CREATE OR REPLACE VIEW photometry WITH (defer_binding = true) AS
(SELECT NULL::VARCHAR AS release, NULL::BIGINT AS source_id, NULL::VARCHAR AS band, NULL::DOUBLE AS flux,
    NULL::DOUBLE AS flux_err
LIMIT 0)$photometry;

CREATE OR REPLACE VIEW releases WITH (defer_binding = true) AS
SELECT * REPLACE (created_at::TIMESTAMP AS created_at) FROM (
(SELECT NULL::VARCHAR AS release, NULL::VARCHAR AS created_at, NULL::VARCHAR AS parent, NULL::BIGINT AS n_stars,
    NULL::VARCHAR[] AS bands, NULL::VARCHAR AS provenance
LIMIT 0)$releases
);

CREATE OR REPLACE VIEW set_aside WITH (defer_binding = true) AS
(SELECT NULL::VARCHAR AS release, NULL::VARCHAR AS file, NULL::BIGINT AS "row", NULL::VARCHAR AS source_id,
    NULL::VARCHAR AS reason, NULL::VARCHAR AS detail
LIMIT 0)$set_aside;

CREATE OR REPLACE VIEW truth WITH (defer_binding = true) AS
(SELECT NULL::VARCHAR AS release, NULL::BIGINT AS source_id LIMIT 0)$truth;
