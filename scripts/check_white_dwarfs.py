"""Fit real white dwarfs and other stars, and print the figures of docs/white-dwarfs.md.

python -m scripts.check_white_dwarfs ../shared/data
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import catalogdb
from catalogdb.base.arrow import float_column
from scripts.calibration.sample import is_set_aside
from scripts.check_xp import compared, show

OTHERS = ("hosts", "giants", "m_dwarfs", "apogee", "omega_cen", "clusters")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    truths = parser.parse_args().data / "truth"
    with tempfile.TemporaryDirectory() as folder:
        db, stars = catalogdb.init(Path(folder) / "db"), pq.read_table(truths / "white_dwarfs.parquet")
        fits, aside = db.fit_table(stars), is_set_aside(stars["source_id"].to_numpy(), 3)
        for name, rows in {"set aside": aside, "the others": ~aside}.items():
            own, answers = fits.filter(rows), stars.filter(rows)
            figures: dict = {"n": len(own), "ok": np.mean(np.array(own["status"]) == "ok")}
            for quantity in ("logt", "logg"):
                truth, error = (float_column(answers, f"true_{quantity}{end}") for end in ("", "_error"))
                figures[quantity] = compared(own, quantity, truth, error)
            show({name: figures})
        for name in ("white_dwarfs", *OTHERS):
            own = fits if name == "white_dwarfs" else db.fit_table(pq.read_table(truths / f"{name}.parquet"))
            print(f"{name}: {np.sum(float_column(own, 'p_white_dwarf') > 0.5)} of {len(own):,} are likely white dwarfs")


if __name__ == "__main__":
    main()
