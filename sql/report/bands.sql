SELECT band, count(*) AS n_sampled, median(mag) AS mag,
    median(residual_mag) FILTER (model_flux > 10 * flux_err) AS offset_mag,
    count(*) FILTER (model_flux > 10 * flux_err) AS n_bright,
    median(residual_sigma) AS median_sigma, 1.4826 * mad(residual_sigma) AS scatter_sigma,
    avg((abs(residual_sigma) > 3)::INTEGER) AS outliers
FROM $residuals
GROUP BY band
