(FROM read_parquet($files, hive_partitioning = false) WHERE _healpix_29 >= $start AND _healpix_29 < $stop)
