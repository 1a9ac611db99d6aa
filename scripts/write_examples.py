"""Makes up the catalogs in examples/, for the manual. Run `python -m scripts.write_examples`.

The stars are drawn from catalogdb's own models, so fits of them show the commands, and say nothing about accuracy.
"""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import catalogdb
from catalogdb import Database
from catalogdb.ingest.gaia_zero_point import QUASAR_MEDIAN_MAS

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
MAG_PER_LN_FLUX = 2.5 / np.log(10)

GAIA = {"g": "Gaia_G_DR3", "bp": "Gaia_BP_DR3", "rp": "Gaia_RP_DR3"}
TMASS = {"j": "2MASS_J", "h": "2MASS_H", "ks": "2MASS_Ks"}
SURVEY = {"bands": [*GAIA.values(), *TMASS.values()], "l": 205, "b": -19, "parallax_error_mas": 0.03}
SURVEY |= {"clouds": [(0.05, 0.05), (0.42, 0.6)], "brighter_than": {"Gaia_G_DR3": 17}, "depth_mag": 20}
CLUSTER_RECIPE = (
    f"bands = {SURVEY['bands']}\nfeh = 0\nloga = [8.99, 9.01]\nmini = {{ start = 0.5, stop = 2.3, step = 0.01 }}"
)
CLUSTER = {"grid": "cluster", "known_distance_kpc": 0.8, "known_distance_spread_mag": 0.005}

SKY_NOISE_MAG = {"WFC3_F336W": 27.5, "ACS_F475W": 29.0, "ACS_F814W": 28.0, "WFC3_F160W": 26.0}  # of a 1σ flux
PHOTOMETRIC_ERROR = 0.02
GALAXY = {"grid": "m31", "noise_model": "fakes", "av_prior_median": 0.5, "metallicity_prior": "flat_feh"}
GALAXY |= {"sfh_loga_edges": [7.1, 8.5, 9.0, 10.1], "sfh_rates": [1, 5, 1]}


def gaia_field(db: Database, folder: Path, rng: np.random.Generator) -> pl.DataFrame:
    """Field stars and a cluster behind a cloud, with the column names of the Gaia archive."""
    (folder / "cluster.toml").write_text(CLUSTER_RECIPE)
    db.grids.build(folder / "cluster.toml", "cluster")
    db.simulate("field", 650, radius_deg=0.4, **SURVEY)
    db.simulate("cluster", 150, CLUSTER, radius_deg=0.12, **SURVEY)
    stars = pl.DataFrame(db.sql("FROM stars ORDER BY hash(release, source_id)"))
    is_member = stars["release"].to_numpy() == "cluster"
    columns = {"source_id": np.arange(1, len(stars) + 1), "ref_epoch": 2016.0, "ra": stars["ra"], "dec": stars["dec"]}
    columns |= {"parallax": stars["parallax"] + QUASAR_MEDIAN_MAS, "parallax_error": stars["parallax_error"]}
    for name, of_cluster in {"pmra": -4.0, "pmdec": 2.5}.items():
        motion = np.where(is_member, rng.normal(of_cluster, 0.15, len(stars)), rng.normal(0, 6, len(stars)))
        columns |= {name: motion, f"{name}_error": 0.05}
    for name, band in (GAIA | TMASS).items():
        flux, error = stars[f"{band}_flux"].to_numpy(), stars[f"{band}_flux_err"].to_numpy()
        if name in GAIA:
            columns |= {f"phot_{name}_mean_mag": -2.5 * np.log10(flux)}
            columns |= {f"phot_{name}_mean_flux_over_error": np.round(flux / error).astype(int)}
        else:
            columns |= {f"{name}_m": -2.5 * np.log10(flux), f"{name}_msigcom": MAG_PER_LN_FLUX * error / flux}
    table = pl.DataFrame(columns).cast({pl.Float32: pl.Float64})
    return table.with_columns(pl.col("ra", "dec").round(5), pl.exclude("ra", "dec").round(3))


def rate_error(rate: np.ndarray, band: str) -> np.ndarray:
    return np.hypot(10 ** (-0.4 * SKY_NOISE_MAG[band]), PHOTOMETRIC_ERROR * rate)


def artificial_stars(rng: np.random.Generator, count: int = 2000) -> pl.DataFrame:
    """In the BEAST's layout. A star is recovered if both of ACS's bands reach 4σ, and otherwise has rates of 0."""
    red, colour = 28 - 10 * rng.random(count) ** 1.5, rng.uniform(-0.5, 3.5, count)
    injected = dict(zip(SKY_NOISE_MAG, (red + slope * colour for slope in (1.6, 1, 0, -0.8)), strict=True))
    true = {band: 10 ** (-0.4 * mag) for band, mag in injected.items()}
    rates = {band: rng.normal(rate, rate_error(rate, band)) for band, rate in true.items()}
    is_found = np.all([rates[band] > 4 * rate_error(rates[band], band) for band in ("ACS_F475W", "ACS_F814W")], axis=0)
    table = pl.DataFrame({f"{band}_IN": mag.round(3) for band, mag in injected.items()})
    return table.with_columns(**{f"{band}_RATE": np.where(is_found, rate, 0) for band, rate in rates.items()})


def galaxy(db: Database) -> pl.DataFrame:
    """Stars at M31's distance, from a burst 0.3 to 1 Gyr ago over a constant rate, with DOLPHOT's column names."""
    bands = db.grids.build(EXAMPLES / "galaxy_grid.toml", "m31").metadata["bands"]
    db.noise.build(EXAMPLES / "galaxy_fakes.csv", "fakes", grid="m31")
    db.simulate("galaxy", 1200, GALAXY)
    stars = pl.DataFrame(db.sql("FROM stars WHERE release = 'galaxy' ORDER BY source_id"))
    columns = {"RA": stars["ra"].round(5), "DEC": stars["dec"].round(5)}
    for name, band in zip(SKY_NOISE_MAG, bands, strict=True):
        rate = stars[f"{band}_flux"].to_numpy()
        columns |= {f"{name}_RATE": rate, f"{name}_RATERR": rate_error(rate, name)}
    return pl.DataFrame(columns, nan_to_null=True)


def write(table: pl.DataFrame, name: str) -> None:
    rates = pl.col("^.*_RATE(RR)?$")
    table.with_columns(rates.cast(pl.Float64).round_sig_figs(3)).write_csv(EXAMPLES / name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder, rng = Path(scratch), np.random.default_rng(0)
        write(gaia_field(catalogdb.init(folder / "field"), folder, rng), "gaia_field.csv")
        write(artificial_stars(rng), "galaxy_fakes.csv")
        write(galaxy(catalogdb.init(folder / "galaxy")), "galaxy.csv")
