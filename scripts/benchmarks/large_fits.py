"""Makes a large fitted database cheaply: a few stars are fitted, then repeated at other places with their results."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from catalogdb.database import Database
from catalogdb.storage.releases import open_release
from catalogdb.storage.results import ResultLog, ResultWriter

FILE_ROWS = 100_000  # about what a thread fits between two commits
BATCH_ROWS = 1024
_PLACE = {"_ra": "ra", "_dec": "dec", "_healpix_29": "_healpix_29", "_star_key": "_star_key"}


def write_repeats(db: Database, seed: str, n_stars: int, catalog: Path) -> None:
    """A catalog of distinct stars all over the sky. Star n has the measurements of the seed's nth, round and round."""
    with db.connect() as connection:
        connection.sql(
            f"""SELECT range AS source_id, 360 * random() AS ra, degrees(asin(2 * random() - 1)) AS dec,
                parallax, parallax_error, COLUMNS('_flux')
            FROM range({n_stars})
            JOIN (SELECT *, row_number() OVER (ORDER BY source_id) - 1 AS n FROM stars WHERE release = '{seed}')
                ON n = range % {open_release(db.store, seed).n_stars}"""
        ).to_parquet(str(catalog))


def repeat_results(db: Database, seed: str, release: str, config: str, file_rows: int = FILE_ROWS) -> None:
    """Give each star of a release from `write_repeats` the result that its original has under a config."""
    [key] = db.sql("SELECT config_key FROM configs WHERE config = ?", [config])[0].to_pylist()
    log, stars = ResultLog(db.store, key), open_release(db.store, release)
    fitted = pa.concat_tables(pq.read_table(log.folder / file.name) for file in log.files)
    ids = db.sql("SELECT _healpix_29 FROM stars WHERE release = ? ORDER BY source_id", [seed])[0].to_numpy()
    pixels = fitted["_healpix_29"].to_numpy()
    originals = fitted.take(np.argsort(pixels)[np.searchsorted(np.sort(pixels), ids)]).combine_chunks()
    for tile in stars.tiles:
        places = pq.read_table(stars.folder / tile.name, columns=["source_id", *_PLACE.values()])
        for start in range(0, len(places), file_rows):
            with db.store.staging() as folder:
                writer = ResultWriter(folder / "results.parquet", originals.schema)
                for batch in places.slice(start, file_rows).to_batches(BATCH_ROWS):
                    rows = originals.take(batch["source_id"].to_numpy() % len(originals))
                    for name, column in _PLACE.items():
                        rows = rows.set_column(rows.schema.get_field_index(name), name, batch[column])
                    writer.append(rows)
                log.commit(writer, log.top)
