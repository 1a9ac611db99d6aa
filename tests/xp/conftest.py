import numpy as np
import pytest
from made_up.xp import BANDS, stars_with_spectra

import catalogdb
from catalogdb.models.field.grid import FieldGrid


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A database with a small built grid, named `small`."""
    folder = tmp_path_factory.mktemp("xp")
    (folder / "recipe.toml").write_text(
        f"bands = {BANDS}\nmini = {{ start = 0.6, stop = 1.6, step_dex = 0.02 }}\nloga = [8.5, 10.1]\n"
        "feh = { start = -0.8, stop = 0.4, step = 0.15 }\nsmf = [0, 0.6, 0.75, 0.9]"
    )
    db = catalogdb.init(folder / "db")
    db.grids.build(folder / "recipe.toml", "small")
    return db


@pytest.fixture(scope="session")
def grid(small):
    return FieldGrid.open(small.store, "small")


@pytest.fixture(scope="session")
def stars(grid):
    """Dwarfs and giants of 4,000 to 6,500 K, and their truth."""
    labels = grid.labels()
    weight = labels["agewt"] * (abs(10 ** labels["logt"] - 5250) < 1250) * np.where(labels["logg"] < 3.5, 10, 1)
    return stars_with_spectra(grid, np.random.default_rng(1).choice(len(weight), 300, p=weight / weight.sum()))
