CREATE OR REPLACE VIEW models WITH (defer_binding = true) AS
(SELECT NULL::VARCHAR AS grid, NULL::INTEGER AS model_id LIMIT 0)$models;

CREATE OR REPLACE VIEW _field_models WITH (defer_binding = true) AS
(SELECT NULL::VARCHAR AS grid, NULL::INTEGER AS model_id,
    NULL::FLOAT AS loga, NULL::FLOAT AS logt, NULL::FLOAT AS logg, NULL::FLOAT AS logl, $label_slopes
LIMIT 0)$field_models;

CREATE OR REPLACE VIEW offsets WITH (defer_binding = true) AS
(SELECT NULL::VARCHAR AS name, NULL::VARCHAR AS band, NULL::DOUBLE AS factor, NULL::DOUBLE AS factor_err LIMIT 0)$offsets;

CREATE OR REPLACE VIEW dust_tiles WITH (defer_binding = true) AS
(SELECT NULL::VARCHAR AS name, NULL::TINYINT AS healpix_order, NULL::BIGINT AS healpix_index, NULL::BOOLEAN AS converged,
    NULL::FLOAT AS reliable_modulus_min, NULL::FLOAT AS reliable_modulus_max,
    NULL::FLOAT[] AS av_mean, NULL::FLOAT[] AS av_std, NULL::FLOAT[] AS distance_moduli,
    NULL::FLOAT[] AS held_out_av_mean, NULL::FLOAT[] AS held_out_av_std
LIMIT 0)$dust_tiles;

CREATE OR REPLACE VIEW model_noise WITH (defer_binding = true) AS
(SELECT NULL::VARCHAR AS noise_model LIMIT 0)$model_noise;
