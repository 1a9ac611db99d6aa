"""A sightline's fitted extinction profile, and the tables that store it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from catalogdb.analysis.dust import FEWEST_STARS
from catalogdb.analysis.ensemble import Ensemble, StoredResult, draws_of, is_ok, summarize, with_errors
from catalogdb.base.arrow import float_column
from catalogdb.base.display import Cells, Part
from catalogdb.base.sky import distance_kpc_of, modulus_of, unit_vectors
from catalogdb.errors import CatalogError
from catalogdb.fitter.constants import LEVELS, STATISTICS
from catalogdb.fitter.science.clouds import MOST_CLOUDS, ProfileFit, Profiles, StarDraws, fit_profile
from catalogdb.settings.field import FieldSettings
from catalogdb.storage.assets import stage_asset
from catalogdb.storage.connection import confine, explaining_errors
from catalogdb.storage.selection import Selection

SHARED_PARAMETERS = ("foreground_av", "scatter_av", "patchiness", "outlier_fraction")
# A cloud's distance rests on the tails of a few stars' posteriors. With 1,000 draws, Orion's varied by as much as its
# error from seed to seed. A map's pixels take fewer.
N_DRAWS = 4000
MOST_POINTS = 1_000_000  # the most that a config allows


def _summaries(*quantities: str) -> list[tuple[str, pa.DataType]]:
    return [(f"{quantity}_{statistic}", pa.float64()) for quantity in quantities for statistic in STATISTICS]


_PLACE = [("healpix_order", pa.int8()), ("healpix_index", pa.int64()), ("l", pa.float64()), ("b", pa.float64())]
_COUNTS = [("n_selected", pa.int64()), ("n_stars", pa.int32()), ("n_clouds", pa.int8()), ("log_evidence", pa.float64())]
PROFILE_SCHEMA = pa.schema([("release", pa.string()), *_PLACE, *_COUNTS, *_summaries(*SHARED_PARAMETERS)])
CLOUD_SCHEMA = pa.schema([*_PLACE, ("cloud", pa.int8()), *_summaries("distance", "av")])


@dataclass(frozen=True)
class Sightline:
    """A profile as fitted. `star_moduli` are the stars' median distance moduli, ascending."""

    fit: ProfileFit
    star_moduli: np.ndarray
    facts: dict[str, Any]  # columns that say where it is and what it came from

    def profile_row(self) -> dict[str, Any]:
        counts = {"n_stars": len(self.star_moduli), "n_clouds": self.fit.n_clouds}
        shared = summarize({name: getattr(self.fit.samples, name) for name in SHARED_PARAMETERS})
        return self.facts | counts | {"log_evidence": self.fit.log_evidence} | shared

    def cloud_rows(self) -> list[dict[str, Any]]:
        clouds = zip(distance_kpc_of(self.fit.samples.cloud_modulus.T), self.fit.samples.cloud_av.T, strict=True)
        return [
            self.facts | {"cloud": number} | summarize({"distance": distance, "av": av})
            for number, (distance, av) in enumerate(clouds, start=1)
        ]


def check_slope(selection_slope: float) -> None:
    if not 0 <= selection_slope <= 2:
        raise CatalogError(f"The selection slope must be from 0 to 2 per mag, not {selection_slope}.")


@dataclass(frozen=True)
class ProfileOptions:
    n_clouds: int | None  # None for as many as the evidence asks for
    max_stars: int
    min_stars: int
    selection_slope: float

    def __post_init__(self) -> None:
        if self.n_clouds is not None and not 0 <= self.n_clouds <= MOST_CLOUDS:
            raise CatalogError(f"A profile takes from 0 to {MOST_CLOUDS} clouds, not {self.n_clouds}.")
        check_slope(self.selection_slope)
        if not FEWEST_STARS <= self.min_stars <= self.max_stars:
            raise CatalogError(
                f"A profile needs {FEWEST_STARS} stars or more, and the least ({self.min_stars}) cannot exceed "
                f"the most ({self.max_stars})."
            )


def _fine_draws(settings: FieldSettings) -> dict[str, int]:
    """Draws are resampled from a star's weighted points, so more of them help only if there are more points too."""
    growth = max(N_DRAWS // settings.min_ess, 1)
    return {
        "n_draws": N_DRAWS,
        "min_ess": growth * settings.min_ess,
        "max_points": min(growth * settings.max_points, MOST_POINTS),
    }


def fit_sightline(ensemble: Ensemble, stars: pa.Table, options: ProfileOptions, threads: int) -> Sightline | None:
    """None if too few of the stars are well fitted."""
    if len(stars) < options.min_stars:
        return None
    results = ensemble.fit(stars, threads)
    results = results.filter(is_ok(results))
    if len(results) < options.min_stars:
        return None
    draws = StarDraws.of(modulus_of(draws_of(results, "distance")), draws_of(results, "av"), options.selection_slope)
    x, y, z = np.column_stack(unit_vectors(float_column(stars, "l"), float_column(stars, "b"))).mean(axis=0)
    facts = {
        "release": ensemble.release.name,
        "l": np.degrees(np.arctan2(y, x)) % 360,
        "b": np.degrees(np.arctan2(z, np.hypot(x, y))),
        "n_selected": stars["_n_selected"][0].as_py(),
    }
    star_moduli = np.sort(modulus_of(float_column(results, "distance_p50")))
    return Sightline(fit_profile(draws, options.n_clouds, threads), star_moduli, facts)


def summary_tables(sightlines: list[Sightline]) -> tuple[pa.Table, pa.Table]:
    profiles = pa.Table.from_pylist([sightline.profile_row() for sightline in sightlines], PROFILE_SCHEMA)
    return profiles, pa.Table.from_pylist([row for line in sightlines for row in line.cloud_rows()], CLOUD_SCHEMA)


def write_summaries(folder: Path, profiles: pa.Table, clouds: pa.Table) -> None:
    pq.write_table(profiles, folder / "dust_profiles.parquet")
    pq.write_table(clouds, folder / "dust_clouds.parquet")


def store_profile(ensemble: Ensemble, name: str | None, options: ProfileOptions) -> "Profile":
    with stage_asset(ensemble.store, "profiles", name or ensemble.unused_name("profiles")) as staged:
        stars = ensemble.stars(options.max_stars)
        fitter = ensemble.with_settings(**_fine_draws(ensemble.settings))
        sightline = fit_sightline(fitter, stars, options, ensemble.threads)
        if sightline is None:
            raise CatalogError(
                f"A profile needs {options.min_stars} well-fitted stars, and the {len(stars):,} selected hold too few. "
                "Select a wider region."
            )
        write_summaries(staged.folder, *summary_tables([sightline]))
        samples = sightline.fit.samples
        columns = {"sample": np.arange(len(samples.cloud_av))} | {
            key: getattr(samples, key) for key in SHARED_PARAMETERS
        }
        clouds = {"cloud_distance": distance_kpc_of(samples.cloud_modulus), "cloud_av": samples.cloud_av}
        columns |= {key: pa.array(values.tolist(), pa.list_(pa.float64())) for key, values in clouds.items()}
        pq.write_table(pa.table(columns), staged.folder / "dust_profile_samples.parquet")
        ids = ensemble.selection.table(f"SELECT source_id FROM {ensemble.selection.stars()} ORDER BY source_id")
        pq.write_table(ids, staged.folder / "selected.parquet")
        return Profile(staged.publish({}, ensemble.provenance))


class Profile(StoredResult):
    """A stored profile. Its asset's provenance has the `release`, the SQL `selection` and the `settings`."""

    @property
    def summary(self) -> dict[str, Any]:
        """Its row of `dust_profiles`."""
        return self._read("dust_profiles").to_pylist()[0]

    @property
    def clouds(self) -> pa.Table:
        """Its rows of `dust_clouds`, nearest first."""
        return self._read("dust_clouds")

    def selected_ids(self) -> pa.Table:
        """The `source_id` of each star that was selected."""
        if "selected.parquet" in self.asset.checksums:
            return self._read("selected")
        # Format 1 keeps only the condition. It may be a stranger's SQL, so it can read no file beyond the database.
        stars = Selection.of(
            self.asset.store, self.asset.provenance["release"], where=self.asset.provenance["selection"]
        )
        query = f"SELECT source_id FROM {stars.stars()}"
        with explaining_errors(f"Cannot select the stars of the profile {self.name!r}"), stars.connect() as connection:
            confine(connection, stars.store)
            return connection.sql(query).to_arrow_table()

    def curve(self, distance_kpc: np.ndarray) -> pa.Table:
        """The mean and percentiles of the cumulative A_V.

        :param distance_kpc: The distances at which to give it.
        """
        table, distance = self._read("dust_profile_samples"), np.atleast_1d(distance_kpc).astype(float)
        columns = {name: np.array(table[name].to_pylist()) for name in (*SHARED_PARAMETERS, "cloud_av")}
        samples = Profiles(**columns, cloud_modulus=modulus_of(np.array(table["cloud_distance"].to_pylist())))
        av = samples.av_at(modulus_of(distance))
        statistics = zip(STATISTICS, (av.mean(axis=0), *np.quantile(av, LEVELS, axis=0)), strict=True)
        return pa.table({"distance": distance} | {f"av_{statistic}": values for statistic, values in statistics})

    def _parts(self) -> list[Part]:
        row = self.summary
        title = (
            f"Profile {self.name!r} toward l = {row['l']:.2f}, b = {row['b']:.2f}, "
            f"from {row['n_stars']:,} well-fitted stars of {row['n_selected']:,} selected:"
        )
        layers = [("foreground", f"A_V = {with_errors(row, 'foreground_av', 2)} mag")]
        layers += [
            (
                f"cloud {cloud['cloud']}",
                f"A_V = {with_errors(cloud, 'av', 2)} mag at {with_errors(cloud, 'distance', 3)} kpc",
            )
            for cloud in self.clouds.to_pylist()
        ] or [("no cloud", "")]
        outliers = ("outliers", f"{row['outlier_fraction_p50']:.0%} of the stars")
        return [title, Cells([*layers, outliers], n_text_columns=2, indent="  ")]
