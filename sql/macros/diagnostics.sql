-- The magnitude of a flux, or NULL if the flux is not positive.
CREATE OR REPLACE MACRO magnitude(flux) AS CASE WHEN flux > 0 THEN -2.5 * log10(flux) END;

CREATE OR REPLACE MACRO _with_floor(flux, flux_err, floor_mag) AS
    sqrt(flux_err ^ 2 + (0.4 * ln(10) * floor_mag * flux) ^ 2);

-- The forward model of fitter/reddening.py, for a whole band or for one part of a split band, which alone has c7.
-- An imported grid has only the first three coefficients.
CREATE OR REPLACE MACRO _field_flux(kpc, av, rv, c0, c1, c2, c3 := 0, c4 := 0, c5 := 0, c6 := 0, c7 := 0) AS
    10 ^ (-0.4 * (c0::DOUBLE + av * (
        c1 + c2 * rv + c3 * (rv - 3.32) ^ 2 / rv + av / (av + 8) * (c4 + c5 * (rv - 3.32) / rv + c6 * av / (av + 8))
        + c7 * (rv - 3.32) ^ 3 / rv ^ 2
    ))) / kpc ^ 2;

-- A noise model's curve: linear between its nodes, and a fixed fraction of the flux above the last.
CREATE OR REPLACE MACRO _along_curve(flux, nodes, heights) AS
    CASE WHEN flux >= nodes[-1] THEN heights[-1] * flux / nodes[-1]
    ELSE [
        heights[i] + (heights[i + 1] - heights[i]) * (flux - nodes[i]) / (nodes[i + 1] - nodes[i])
        FOR i IN [len(list_filter(nodes, lambda node: node <= flux))]
    ][1] END;

-- Each fitted band against the best model. Both residuals are observed less model, so their signs are opposite.
CREATE OR REPLACE VIEW residuals WITH (defer_binding = true) AS
SELECT *, magnitude(flux) AS mag, (flux - model_flux) / flux_err AS residual_sigma,
    mag - magnitude(model_flux) AS residual_mag
FROM _best_fits
WHERE flux IS NOT NULL AND flux_err > 0;

-- MIST's phases, from a grid's own labels or else from its equivalent evolutionary points (Dotter 2016).
CREATE OR REPLACE VIEW _model_phases WITH (defer_binding = true) AS
SELECT grid, model_id, smf > 0 AS is_binary,
    coalesce(phase, CASE WHEN eep < 202 THEN -1 WHEN eep < 454 THEN 0 WHEN eep < 605 THEN 2 WHEN eep < 707 THEN 3
        WHEN eep < 808 THEN 4 WHEN eep < 1409 THEN 5 WHEN eep >= 1409 THEN 6 END) AS phase
FROM ((SELECT NULL::TINYINT AS phase, NULL::FLOAT AS eep, NULL::FLOAT AS smf LIMIT 0) UNION ALL BY NAME FROM models);

CREATE OR REPLACE MACRO _share(condition) AS avg(condition::INTEGER);

CREATE OR REPLACE VIEW phases WITH (defer_binding = true) AS
SELECT release, config, source_id,
    _share(phase = -1) AS p_pre_main_sequence, _share(phase = 0) AS p_main_sequence, _share(phase = 2) AS p_red_giant,
    _share(phase = 3) AS p_core_helium_burning, _share(phase IN (4, 5)) AS p_agb, _share(phase >= 6) AS p_post_agb,
    _share(is_binary) AS p_binary
FROM _unpacked_draws('fits_with_draws')
JOIN _model_phases USING (grid, model_id)
GROUP BY release, config, source_id;

-- A label with one value is a choice, and has no edges.
CREATE OR REPLACE MACRO _span(label) AS CASE WHEN min(label) < max(label) THEN [min(label), max(label)] END;

-- Where the cells of an axis's first and last value end, toward its middle.
CREATE OR REPLACE MACRO _inner_span(axis) AS [(axis[1] + axis[2]) / 2, (axis[-2] + axis[-1]) / 2];

-- The ends of a span that the 68% interval reaches, once it is widened on each side by `margin` of its width.
CREATE OR REPLACE MACRO _reached(name, span, p16, p84, margin := 0) AS [
    CASE WHEN p16 - margin * (p84 - p16) <= span[1] + 1e-4 THEN name || '_min' END,
    CASE WHEN p84 + margin * (p84 - p16) >= span[2] - 1e-4 THEN name || '_max' END
];

-- No percentile of a continuous quantity reaches its limit. For a Gaussian, a margin of 0.3 flags a limit that lies
-- within about one standard deviation of the peak.
CREATE OR REPLACE MACRO _with_edges(fits_table) AS TABLE
SELECT *, len(edges) > 0 AS at_edge
FROM (
    SELECT f.*, list_filter(
        _reached('distance', [ln(distance[1]), ln(distance[2])], ln(distance_p16), ln(distance_p84), margin)
        || _reached('av', av, av_p16, av_p84, margin)
        || _reached('mini', mini, mini_p16, mini_p84) || _reached('feh', feh, feh_p16, feh_p84)
        || _reached('loga', loga, loga_p16, loga_p84) || _reached('logt', logt, logt_p16, logt_p84),
        lambda edge: edge IS NOT NULL
    ) AS edges
    FROM query_table(fits_table) AS f
    JOIN (SELECT *, CASE WHEN is_continuous THEN 0.3 ELSE 0 END AS margin FROM _limits) USING (config_key)
    WHERE status IN ('ok', 'poor_fit')
);

CREATE OR REPLACE VIEW edges WITH (defer_binding = true) AS
SELECT release, config, source_id, at_edge, edges FROM _with_edges('fits');
