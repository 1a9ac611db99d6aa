COPY (
    SELECT source_id, ra, dec, _healpix_29, config_key, status, n_bands, chi2_min, p_value, av_mean, av_p50,
        distance_p50, COLUMNS('^(distance|av|mini|feh|loga|logt)_p(16|84)$$')$flags
    FROM $rows
) TO $file (FORMAT parquet, COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 8)
