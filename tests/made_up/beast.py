"""A field like one of PHAT's, with its grid, noise model and artificial stars in the BEAST's layouts."""

from functools import cache
from types import SimpleNamespace

import h5py
import numpy as np
from astropy.table import Table
from command_line import run

import catalogdb
from catalogdb.models.resolved.grid import ResolvedGrid

BANDS = [
    "HST_WFC3_F275W",
    "HST_WFC3_F336W",
    "HST_ACS_WFC_F475W",
    "HST_ACS_WFC_F814W",
    "HST_WFC3_F110W",
    "HST_WFC3_F160W",
]
FILTERS = [band.rpartition("_")[2] for band in BANDS]
N_STARS, N_BLENDS = 200, 40
DETECTION_SIGMA = 4
SKY_RATE = 10 ** (-0.4 * np.array([25, 25.5, 27.6, 26.5, 24, 23])) / DETECTION_SIGMA
NO_MAGNITUDE = 99.999

RECIPE = f"""
    kind = "resolved"
    bands = {BANDS}
    distance = 776
    loga = {{ start = 6.6, stop = 9.8, step = 0.4 }}
    z = [0.004, 0.019]
    step_mag = 0.5
    binary_fraction = 0
    faintest_mag = {{ HST_ACS_WFC_F475W = 29.0, HST_ACS_WFC_F814W = 28.0 }}
    av = {{ start = 0, stop = 4, step = 0.5 }}
    rv = [2.5, 3, 4]
    f_a = [0.5, 1]
"""
THEIR_NAMES = {"loga": "logA", "mini": "M_ini", "mact": "M_act", "z": "Z", "logl": "logL", "logt": "logT"}
THEIR_NAMES |= {"logg": "logg", "av": "Av", "rv": "Rv", "f_a": "f_A"}


def bias_and_error(rate):
    """Crowding brightens a star. A rate is a flux over Vega's."""
    return 0.3 * SKY_RATE + 0.01 * rate, np.hypot(SKY_RATE, 0.06 * rate)


def observe(rate, rng):
    bias, error = bias_and_error(rate)
    return rng.normal(rate + bias, error)


def write_grid(folder):
    """The SED grid, its noise model and Vega's fluxes. Returns the models' labels and rates."""
    (folder / "recipe.toml").write_text(RECIPE)
    grid = ResolvedGrid(catalogdb.init(folder / "builder").grids.build(folder / "recipe.toml", "grid"))
    ours, rate, vega = grid.labels(grid.places()), grid.fluxes(BANDS).astype(float), grid.zero_points(BANDS)
    labels = Table({theirs: ours[name].astype(float) for name, theirs in THEIR_NAMES.items()})
    labels["distance"], labels["weight"] = 776e3, grid.weights().astype(float)
    labels["specgrid_indx"] = 3 * grid.places()[:, 0].astype(int)  # with gaps, as after trimming
    wavelengths = [grid.asset.metadata["wavelengths_aa"][band] for band in BANDS]
    with h5py.File(folder / "seds.grid.hd5", "w") as file:
        file.update(grid=labels.as_array(), seds=rate * vega, lamb=wavelengths)
        file["grid"].attrs["filters"] = " ".join(BANDS)
    with h5py.File(folder / "noisemodel.grid.hd5", "w") as file:
        bias, error = bias_and_error(rate)
        file.update(bias=bias * vega, error=error * vega, completeness=np.ones(rate.shape))
    with h5py.File(folder / "vega.hd5", "w") as file:
        file["sed"] = Table({"FNAME": np.array(BANDS, "S30"), "CWAVE": wavelengths, "LUM": vega}).as_array()
    return labels, rate


def write_catalog(path, labels, rate, rng):
    """DOLPHOT's columns. The last stars are blends that no model fits, and faint rates can be negative."""
    listed = ((rate > DETECTION_SIGMA * SKY_RATE).sum(axis=1) >= 3) & (labels["Av"] <= 2.5)
    weight = np.sqrt(labels["weight"]) * listed  # which favours rare stars, for a wider range of magnitudes
    true = rate[rng.choice(len(rate), N_STARS, p=weight / weight.sum())]
    true[-N_BLENDS:, 2] *= 6
    observed = observe(true, rng)
    x, y = rng.uniform(0, 300, (2, N_STARS))
    catalog = Table({"x": x, "y": y, "ra": 11.2 - x * 0.067 / 3600, "dec": 41.9 + y * 0.05 / 3600})
    for name, values, errors in zip(FILTERS, observed.T, bias_and_error(true)[1].T, strict=True):
        catalog[f"{name.lower()}_rate"], catalog[f"{name.lower()}_raterr"] = values, errors
    catalog["inside_brick"] = True
    catalog.write(path)


def write_artificial_stars(path, rng, n_tests=3000):
    """Magnitudes without rates. Each test is made in the two bands of one camera."""
    rate = SKY_RATE * 10 ** rng.uniform(0, 3.5, (n_tests, 1))
    measured = observe(rate, rng)
    tested = np.arange(n_tests)[:, None] % 3 == np.arange(len(BANDS)) // 2
    found = tested & (measured > DETECTION_SIGMA * SKY_RATE)
    table = Table()
    for suffix, values, known in (("IN", rate, tested), ("VEGA", measured, found)):
        magnitudes = np.where(known, -2.5 * np.log10(np.abs(values)), NO_MAGNITUDE)
        table.add_columns(list(magnitudes.T), names=[f"{name}_{suffix}" for name in FILTERS])
    with h5py.File(path, "w") as file:
        file["data"] = table.as_array()


def read_field(seds_file, noise_file, vega_file, catalog_file, **more):
    """The BEAST's files as they are, in erg/s/cm²/Å."""
    with h5py.File(seds_file) as grid, h5py.File(noise_file) as noise:
        bands, labels, seds = grid["grid"].attrs["filters"].split(), grid["grid"][:], grid["seds"][:]
        mean, variance = seds + noise["bias"][:], noise["error"][:] ** 2
    with h5py.File(vega_file) as file:
        vega = file["sed"]["LUM"]
    catalog = Table.read(catalog_file)
    rates = np.stack([catalog[f"{band.rpartition('_')[2].lower()}_rate"] for band in bands], axis=1).astype(float)
    return SimpleNamespace(
        seds_file=seds_file, noise_file=noise_file, vega_file=vega_file, catalog_file=catalog_file, bands=bands,
        labels=labels, seds=seds, mean=mean, variance=variance, vega=vega, catalog=catalog,
        observed=np.array(rates) * vega, **more,
    )  # fmt: skip


@cache
def made_up_field(parent):
    """The field's files, written once under `parent`, and what they hold."""
    (folder := parent / "beast_files").mkdir()
    rng = np.random.default_rng(0)
    write_catalog(folder / "catalog.fits", *write_grid(folder), rng)
    write_artificial_stars(folder / "fake_stars.hd5", rng)
    names = ("seds.grid.hd5", "noisemodel.grid.hd5", "vega.hd5", "catalog.fits")
    return read_field(*(folder / name for name in names), tests_file=folder / "fake_stars.hd5")


def fitted_database(field, folder):
    """The release `b15`, fitted with a grid, a noise model and a config that are all named `phat`."""
    db, config = folder / "db", folder / "phat.toml"
    config.write_text('grid = "phat"\nnoise_model = "phat"')
    run("init", db)
    run("grid", "import", db, field.seds_file, "--name", "phat", "--vega", field.vega_file)
    run("noise", "import", db, field.noise_file, "--grid", "phat", "--name", "phat")
    run("ingest", db, field.catalog_file, "--survey", "phat", "--release", "b15")
    run("fit", db, "--release", "b15", "--config", config)
    return catalogdb.open(db)
