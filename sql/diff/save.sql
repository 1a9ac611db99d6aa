COPY (
    SELECT change, status_before <> status_after AS has_new_status, abs(COLUMNS('_(shift|sigmas)$$'))
    FROM _compare('$earlier', '$later')
    WHERE selected AND $condition
) TO $file (FORMAT parquet, COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 8)
