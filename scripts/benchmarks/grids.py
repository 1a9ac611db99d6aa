"""Building and importing grids. The baseline for an import is h5py reading the same file."""

import json
from collections.abc import Iterator
from pathlib import Path

import h5py

import catalogdb

from .harness import SHARED, Size, Timing, time_call, time_command

BANDS = ["PS_g", "PS_r", "PS_i", "PS_z", "PS_y", "2MASS_J", "2MASS_H", "2MASS_Ks"]
# Half a million stars, as a population's fit uses them.
POPULATION = """
kind = "resolved"
bands = ["HST_ACS_WFC_F606W", "HST_ACS_WFC_F814W"]
distance = 145
loga = { start = 6.6, stop = 10.1, step = 0.1 }
feh = { start = -2.2, stop = 0.3, step = 0.1 }
av = [0, 0.2]
"""


def read_whole(path: Path) -> None:
    with h5py.File(path) as file:
        for dataset in file.values():
            dataset[:]


def run(scratch: Path, size: Size) -> Iterator[Timing]:
    db = catalogdb.init(scratch / "grids")
    recipe = scratch / "recipe.toml"  # at the large size, the built-in grid
    recipe.write_text(f"bands = {json.dumps(BANDS)}\n" + ("feh = [-0.5, 0]\n" if size == "small" else ""))
    cost = time_command("grid", "build", db.store.root, recipe, "--name", "built")
    n_models = db.grids.get("built").metadata["n_models"]
    yield Timing("grid build, 8 bands", "command", n_models, cost)
    yield Timing("grid build, 8 bands", "python", n_models, time_call(lambda: db.grids.build(recipe, "built_again")))

    if size == "large":
        recipe.write_text(POPULATION)
        cost = time_command("grid", "build", db.store.root, recipe, "--name", "population")
        yield Timing("grid build, resolved", "command", db.grids.get("population").metadata["n_models"], cost)

    file = SHARED / "data" / "bench_grid.h5"
    baseline = "h5py reading it", time_call(lambda: read_whole(file)).seconds
    cost = time_command("grid", "import", db.store.root, file, "--name", "imported")
    n_models = db.grids.get("imported").metadata["n_models"]
    yield Timing("grid import, 8 bands", "command", n_models, cost, *baseline)
    cost = time_call(lambda: db.grids.import_file(file, "imported_again"))
    yield Timing("grid import, 8 bands", "python", n_models, cost, *baseline)
