"""Holds population fits against simulated galaxies, and against real stars. docs/populations.md has the figures.

    python -m scripts.check_populations ../shared/data [history coverage parsec imf dust borrowed lmc]

Every galaxy is drawn from a finer grid than its fit uses, with the errors of real artificial stars.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import catalogdb
from catalogdb.analysis.populations.fitter import PopulationFitter
from catalogdb.analysis.populations.result import PopulationFit
from catalogdb.fitter.imf import InitialMassFunction
from catalogdb.fitter.population.forms import age_cells
from catalogdb.models.population import SurveyModel
from catalogdb.models.resolved.recipe import PHAT_RECIPE
from catalogdb.settings.population import PopulationSettings
from catalogdb.settings.resolved import ResolvedSettings
from catalogdb.simulate.galaxy import Galaxies, Placing
from catalogdb.simulate.observer import Observer
from catalogdb.simulate.survey import NoiseKind

ACS = ["HST_ACS_WFC_F606W", "HST_ACS_WFC_F814W"]
DWARF = f"bands = {ACS}\nfaintest_mag = {{ HST_ACS_WFC_F814W = 28.3 }}\n"
DWARF_KPC, DWARF_AV = 151.0, 0.13
FINE_DWARF = DWARF + (
    f"distance = {DWARF_KPC}\nav = {DWARF_AV}\nstep_mag = 0.06\nq = [0.45, 0.6, 0.72, 0.82, 0.9, 0.97]\n"
    "loga = { start = 7.985, stop = 10.13, step = 0.02 }\nfeh = { start = -2.15, stop = -0.3, step = 0.06 }\n"
)
FIT_DWARF = DWARF + (
    "distance = [135, 170]\nav = [0, 0.3]\n"
    "loga = { start = 8, stop = 10.1, step = 0.05 }\nfeh = { start = -2.2, stop = -0.2, step = 0.1 }\n"
)
PHAT = [
    f"HST_{name}" for name in ("WFC3_F275W", "WFC3_F336W", "ACS_WFC_F475W", "ACS_WFC_F814W", "WFC3_F110W", "WFC3_F160W")
]
FINE_M31 = f"""bands = {PHAT}
distance = 776
loga = {{ start = 6.025, stop = 10.13, step = 0.05 }}
z = {{ start = 0.004, stop = 0.03, step_dex = 0.1 }}
av = [0, 0.5, 1, 2, 4]
rv = [2.7, 3.1, 3.7]
binary_fraction = 0
faintest_mag = {{ HST_ACS_WFC_F475W = 29.0, HST_ACS_WFC_F814W = 28.0 }}
"""
LMC = """bands = {bands}
distance = 50
loga = {{ start = 7.1, stop = 10.1, step = 0.2 }}
feh = {{ start = -1.5, stop = 0, step = 0.3 }}
av = {{ start = 0, stop = {av}, step = 0.25 }}
rv = [2.5, 3.1, 4]
binary_fraction = 0
faintest_mag = {{ HST_WFC3_F110W = 28 }}
"""


@dataclass(frozen=True)
class Truth:
    """A steady rate of star formation with bursts on top, while Z rises evenly in time."""

    first_feh: float
    last_feh: float
    feh_sigma: float = 0.15
    bursts: tuple[tuple[float, float, float], ...] = ((11, 1, 3), (5, 0.6, 4), (1.2, 0.2, 3))  # Gyr, width, height

    def formed_before(self, loga: np.ndarray) -> np.ndarray:
        gyr = np.linspace(0, 13.3, 20_000)
        rate = 1 + sum(height * np.exp(-(((gyr - at) / width) ** 2) / 2) for at, width, height in self.bursts)
        return np.interp(10 ** (loga - 9), gyr, 1 - np.cumsum(rate) / rate.sum())

    def per_solar_mass(self, galaxies: Galaxies) -> np.ndarray:
        """For each of a grid's models."""
        stars = galaxies.grid.stars
        young, old = age_cells(stars["loga"])
        elapsed = np.maximum(1 - 10 ** (stars["loga"] - 9) / 13.3, 0)
        mean = np.log10(10**self.first_feh + (10**self.last_feh - 10**self.first_feh) * elapsed)
        by_feh = np.exp(-(((np.unique(stars["feh"])[:, None] - mean) / self.feh_sigma) ** 2) / 2).sum(axis=0)
        share = np.exp(-(((stars["feh"] - mean) / self.feh_sigma) ** 2) / 2) / by_feh
        share *= (self.formed_before(young) - self.formed_before(old)) / self.formed_before(young.min())
        by_star = share * galaxies.grid.stars_per_solar_mass(InitialMassFunction())
        return by_star[galaxies.places[:, 0]] * galaxies.grid.screen_weights()[galaxies.places[:, 1]]


DWARF_TRUTH, M31_TRUTH = Truth(-1.8, -0.7), Truth(-0.4, 0.1, 0.12)


@dataclass(frozen=True)
class Bench:
    data: Path
    folder: Path

    @cached_property
    def db(self) -> catalogdb.Database:
        if (self.folder / "db").exists():
            return catalogdb.open(self.folder / "db")
        db = catalogdb.init(self.folder / "db")
        db.noise.build(self.data / "match/crater.fake.dat", name="acs", bands=ACS)
        db.noise.build(self.data / "phat/fake_stars_b15_27_all.hd5", name="phat", bands=PHAT)
        return db

    def grid(self, name: str, recipe: str) -> str:
        if name not in [grid.name for grid in self.db.grids.list()]:
            (path := self.folder / f"{name}.toml").write_text(
                recipe if "kind" in recipe else f'kind = "resolved"\n{recipe}'
            )
            self.db.grids.build(path, name)
        return name

    def galaxies(
        self, grid: str, noise: str, truth: Truth, kind: NoiseKind = "tests", **limits: float
    ) -> Callable[..., tuple[pa.Table, float]]:
        """A function that gives a galaxy of about so many stars, and its mass."""
        survey = SurveyModel(self.db.store, ResolvedSettings(grid=grid, noise_model=noise))
        galaxies = Galaxies(Observer(survey, kind=kind, brighter_than=limits))
        per_solar_mass = truth.per_solar_mass(galaxies)

        def observe(n_stars: int, seed: int, placing: Placing | None = None) -> tuple[pa.Table, float]:
            rng, trial_mass = np.random.default_rng(seed), 20_000 / per_solar_mass.sum()
            mass = trial_mass * n_stars / len(galaxies.observe(per_solar_mass, trial_mass, rng, placing).stars)
            return galaxies.observe(per_solar_mass, mass, rng, placing).stars, mass

        return observe

    def fitter(self, grid: str, noise: str | None, stars: pa.Table, **options: Any) -> PopulationFitter:
        bands = [name.removesuffix("_flux") for name in stars.column_names if name.endswith("_flux")]
        settings = ResolvedSettings(grid=grid, noise_model=noise)
        return PopulationFitter(
            SurveyModel(self.db.store, settings, bands), PopulationSettings(**options), False, stars
        )

    def dwarfs(self, tracks: str = "mist") -> Callable[..., tuple[pa.Table, float]]:
        return self.galaxies(self.grid(f"fine_{tracks}", f'{FINE_DWARF}tracks = "{tracks}"'), "acs", DWARF_TRUTH)


def interval(draws: np.ndarray) -> str:
    low, median, high = np.percentile(draws, [16, 50, 84])
    return f"{median:.3f} +{high - median:.3f} -{median - low:.3f}"


def true_cumulative(fit: PopulationFit, truth: Truth) -> np.ndarray:
    return truth.formed_before(fit.loga_edges[:-1]) / truth.formed_before(fit.loga_edges[0])


def report(fit: PopulationFit, truth: Truth, mass: float) -> None:
    errors = np.median(fit.history["cumulative"], axis=0) - true_cumulative(fit, truth)
    print(f"  {fit.n_stars:,} stars in the window, {fit.status}, {fit.ess:.0f} effective draws")
    print(f"  cumulative history: largest error {np.abs(errors).max():.3f}; by bin {errors.round(3).tolist()}")
    print(f"  its posterior's standard deviations: {fit.history['cumulative'].std(axis=0).round(3).tolist()}")
    print(f"  mass formed over the truth: {interval(fit.draws['mass_formed'] / mass)}")
    for name in ("distance", "av", "imf_slope", "feh_old", "feh_young", "n_contaminants", "model_error_mag"):
        print(f"  {name}: {interval(fit.draws[name])}")


def history(bench: Bench, tracks: str = "mist", seed: int = 8, **options: Any) -> None:
    stars, mass = bench.dwarfs(tracks)(100_000, seed)
    report(bench.fitter(bench.grid("dwarf", FIT_DWARF), "acs", stars, **options).fit(stars, 0), DWARF_TRUTH, mass)


def histories(bench: Bench, n_galaxies: int, **options: Any) -> None:
    """The method was tuned on the galaxies of seeds 1 to 7."""
    for seed in range(8, 8 + n_galaxies):
        history(bench, seed=seed, **options)


def coverage(bench: Bench, n_galaxies: int = 50) -> None:
    observe, fitter, ranks = bench.dwarfs(), None, []
    for seed in range(100, 100 + n_galaxies):
        stars, mass = observe(3000, seed)
        fitter = fitter or bench.fitter(bench.grid("dwarf", FIT_DWARF), "acs", stars, min_ess=100)
        fit = fitter.fit(stars, seed)
        truths = {"mass_formed": mass, "distance": DWARF_KPC, "av": DWARF_AV}
        cumulative = np.mean(fit.history["cumulative"] < true_cumulative(fit, DWARF_TRUTH), axis=0)[1:]
        ranks.append([*(np.mean(fit.draws[name] < truth) for name, truth in truths.items()), *cumulative])
        print(f"  {seed}: {fit.status}; the truth's ranks {np.round(ranks[-1], 2).tolist()}", flush=True)
    for width in (0.68, 0.95):
        held = np.mean(np.abs(np.array(ranks) - 0.5) < width / 2, axis=0)
        print(f"  {width:.0%} intervals: mass, distance and A_V {held[:3].tolist()}; cumulative {held[3:].mean():.2f}")


def dust(bench: Bench, kind: NoiseKind) -> None:
    """A foreground of 0.1, and half of the stars behind a layer whose mean is 0.44."""

    def placing(labels: Any, rng: np.random.Generator) -> dict[str, np.ndarray]:
        n_stars = len(labels["av"])
        return {"av": 0.1 + (rng.random(n_stars) < 0.5) * rng.lognormal(np.log(0.44) - 0.5**2 / 2, 0.5, n_stars)}

    observe = bench.galaxies(bench.grid("fine_m31", FINE_M31), "phat", M31_TRUTH, kind, HST_ACS_WFC_F475W=27.6)
    stars, mass = observe(30_000, 2, placing)
    report(bench.fitter(bench.grid("m31", PHAT_RECIPE.read_text()), "phat", stars).fit(stars, 0), M31_TRUTH, mass)


def lmc(bench: Bench) -> None:
    if "lmc" not in bench.db.sql("SELECT release FROM releases")["release"].to_pylist():
        bench.db.ingest(bench.data / "catalogs/14675_LMC-13361nw-11112.gst_samp.fits", "lmc", survey="dolphot")
    stars = bench.db.sql("SELECT * FROM stars WHERE release = 'lmc'")
    bands = [name.removesuffix("_flux") for name in stars.column_names if name.endswith("_flux")]
    for av in (2, 5, 10):
        fit = bench.fitter(bench.grid(f"lmc_{av}", LMC.format(bands=bands, av=av)), None, stars).fit(stars, 0)
        print(f"  to A_V = {av}: mean {interval(fit.draws['av'])}, {fit.status}")
        print(f"    {np.median(fit.draws['n_contaminants']):.0f} contaminants among {fit.n_stars} stars")


CHECKS: dict[str, Callable[[Bench], None]] = {
    "history": lambda bench: histories(bench, 10),
    "coverage": coverage,
    "parsec": lambda bench: history(bench, "parsec"),
    "imf": lambda bench: histories(bench, 3, imf_slope=(-3.2, -1.5)),
    "dust": lambda bench: dust(bench, "mixture"),
    "borrowed": lambda bench: dust(bench, "tests"),
    "lmc": lmc,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[2:] or CHECKS:
            print(name, flush=True)
            start = time.perf_counter()
            CHECKS[name](Bench(Path(sys.argv[1]), Path(folder)))
            print(f"  {time.perf_counter() - start:.0f} s, with the grids and the simulation")
