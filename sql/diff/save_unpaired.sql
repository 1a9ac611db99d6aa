COPY (FROM _earlier ANTI JOIN _later ON later_id = _later.source_id) TO $earlier (FORMAT parquet);
COPY (FROM _later ANTI JOIN _earlier ON later_id = _later.source_id) TO $later (FORMAT parquet);
