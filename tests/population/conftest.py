from functools import cache

import numpy as np
import pytest

import catalogdb
from catalogdb.analysis.populations.fitter import PopulationFitter
from catalogdb.fitter.imf import InitialMassFunction
from catalogdb.models.population import SurveyModel
from catalogdb.settings.population import PopulationSettings
from catalogdb.settings.resolved import ResolvedSettings
from catalogdb.simulate.galaxy import Galaxies
from catalogdb.simulate.observer import Observer

BANDS = ["HST_ACS_WFC_F475W", "HST_ACS_WFC_F814W"]
SHARED = f'kind = "resolved"\nbands = {BANDS}\nfaintest_mag = {{ {BANDS[1]} = 28 }}\n'
ONE_ISOCHRONE = "distance = 150\nloga = 9.5375\nfeh = -1.1\nav = [0, 0.5]\n"
RECIPES = {
    "fit": """distance = [130, 170]
        loga = { start = 8.5, stop = 10.1, step = 0.1 }
        feh = { start = -1.8, stop = -0.6, step = 0.2 }
        av = [0, 0.5]
        binary_fraction = 0""",
    "fine": """distance = 150
        loga = { start = 8.4625, stop = 10.13, step = 0.025 }
        feh = { start = -1.55, stop = -0.8, step = 0.05 }
        av = [0, 0.5]
        step_mag = 0.04
        binary_fraction = 0""",
    "few_binaries": f"{ONE_ISOCHRONE}binary_fraction = 0.2",
    "many_binaries": f"{ONE_ISOCHRONE}binary_fraction = 0.6",
}


def write_fake_stars(path, sky_mag, rng):
    """In MATCH's layout. A star is lost if either band is under 4σ."""
    red = rng.uniform(17, 29, 20_000)
    mags = np.column_stack([red + rng.uniform(-0.5, 2.5, len(red)), red])
    flux, sky = 10 ** (-0.4 * mags), 10 ** (-0.4 * sky_mag)
    measured = rng.normal(flux, np.hypot(sky, 0.015 * flux))
    found = (measured > 4 * sky).all(axis=1, keepdims=True)
    np.savetxt(path, np.hstack([mags, np.where(found, -2.5 * np.log10(np.abs(measured) / flux), 99.999)]), "%.3f")


class Sky:
    """A database that simulates on a fine grid, and fits on a coarser one."""

    def __init__(self, folder):
        self.db, rng = catalogdb.init(folder / "db"), np.random.default_rng(0)
        for name, recipe in RECIPES.items():
            (folder / f"{name}.toml").write_text(SHARED + recipe)
            self.db.grids.build(folder / f"{name}.toml", name)
        files = [folder / "deep.fake", folder / "crowded.fake"]
        for path, sky_mag in zip(files, (29.0, 27.8), strict=True):
            write_fake_stars(path, sky_mag, rng)
        self.db.noise.build(files[0], name="deep", bands=BANDS)
        self.db.noise.build(files, name="binned", bands=BANDS, density_edges=[1])
        self._galaxies = cache(lambda grid, noise, part: Galaxies(Observer(self.survey(grid, noise), part)))

    def survey(self, grid="fit", noise="deep"):
        return SurveyModel(self.db.store, ResolvedSettings(grid=grid, noise_model=noise))

    def observe(self, share_of, mass, distance=150.0, av=0.1, slope=-2.3, noise=("deep", 0), seed=0, grid="fine"):
        """`share_of` takes the stars' log age and [M/H] to their isochrone's share of the mass, before scaling."""
        galaxies = self._galaxies(grid, *noise)
        stars, (star, screen) = galaxies.grid.stars, galaxies.places.T
        isochrones = np.unique([stars["loga"], stars["feh"]], axis=1)
        share = share_of(stars["loga"], stars["feh"]) / share_of(*isochrones).sum()
        per_solar_mass = (share * galaxies.grid.stars_per_solar_mass(InitialMassFunction(high_slope=slope)))[star]

        def placing(labels, rng):
            return {"distance": distance, "av": av(len(labels["av"]), rng) if callable(av) else av}

        return galaxies.observe(per_solar_mass * (screen == 0), mass, np.random.default_rng(seed), placing).stars

    def fitter(self, stars, single=False, noise="deep", grid="fit", **options):
        return PopulationFitter(
            self.survey(grid, noise), PopulationSettings(**{"min_ess": 60} | options), single, stars
        )


@pytest.fixture(scope="session")
def sky(tmp_path_factory):
    return Sky(tmp_path_factory.mktemp("population"))
