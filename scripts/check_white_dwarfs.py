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
from scripts.check_xp import compared, show

OTHERS = ("hosts", "giants", "m_dwarfs", "apogee", "omega_cen", "clusters")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    truths = parser.parse_args().data / "truth"
    with tempfile.TemporaryDirectory() as folder:
        db, stars = catalogdb.init(Path(folder) / "db"), pq.read_table(truths / "white_dwarfs.parquet")
        fits = db.fit_table(stars)
        figures: dict = {"n": len(fits), "ok": np.mean(np.array(fits["status"]) == "ok")}
        for quantity in ("logt", "logg"):
            truth, error = (float_column(stars, f"true_{quantity}{end}") for end in ("", "_error"))
            figures[quantity] = compared(fits, quantity, truth, error)
        show({"white_dwarfs": figures})
        for name in ("white_dwarfs", *OTHERS):
            own = fits if name == "white_dwarfs" else db.fit_table(pq.read_table(truths / f"{name}.parquet"))
            print(f"{name}: {np.sum(float_column(own, 'p_white_dwarf') > 0.5)} of {len(own):,} are likely white dwarfs")


if __name__ == "__main__":
    main()
