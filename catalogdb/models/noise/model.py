"""A stored noise model: either curves from artificial stars, which suit any grid, or a row for each model of one grid.

It has one part for each bin of source density, and `density_edges` are the boundaries between the bins.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import pyarrow.parquet as pq

from catalogdb.errors import CatalogError
from catalogdb.fitter.resolved.artificial_stars import Tests
from catalogdb.fitter.resolved.noise import BandCurve, Correlations, Noise, NoiseCurves, NoisePerModel
from catalogdb.fitter.resolved.tested_noise import NoiseWithTests
from catalogdb.models.resolved.grid import ResolvedGrid
from catalogdb.models.resolved.parquet import read_matrix
from catalogdb.settings.resolved import MIN_BANDS
from catalogdb.storage.assets import Asset, open_asset
from catalogdb.storage.store import Store
from catalogdb.wording import call

CURVES, CORRELATIONS, PER_MODEL = "curves.parquet", "correlations.parquet", "models.parquet"
TESTS = "tests.parquet"  # which version 0.1.0 did not keep


def correlation_columns(bands: Sequence[str]) -> list[str]:
    """The columns of a table of models that hold a lower triangle, by rows."""
    return ["_".join([*sorted((a, b)), "corr"]) for index, a in enumerate(bands) for b in bands[:index]]


@dataclass(frozen=True)
class NoiseLayout:
    bands: list[str]
    is_correlated: bool
    density_edges: list[float]

    def __post_init__(self) -> None:
        if not np.isfinite(self.density_edges).all() or (np.diff(self.density_edges) <= 0).any():
            raise CatalogError(
                f"The boundaries between bins of source density must ascend, unlike {self.density_edges}."
            )


@dataclass(frozen=True)
class NoiseModel:
    asset: Asset

    @classmethod
    def open(cls, store: Store, name: str) -> "NoiseModel":
        return cls(open_asset(store, "noise", name))

    @property
    def bands(self) -> list[str]:
        return self.asset.metadata["bands"]

    @property
    def density_edges(self) -> list[float]:
        return self.asset.metadata["density_edges"]

    @property
    def is_correlated(self) -> bool:
        return self.asset.metadata["is_correlated"]

    def check_suits(self, grid: ResolvedGrid, bands: Sequence[str]) -> None:
        if self.asset.metadata.get("grid_hash", grid.asset.content_hash) != grid.asset.content_hash:
            raise CatalogError(
                f"The noise model {self.asset.name!r} was made for another grid, {self.asset.provenance['grid']!r}, "
                f"not for {grid.asset.name!r} as it is now. "
                f"Import this grid's own, or make one with {call('noise.build')}."
            )
        if missing := [band for band in bands if band not in self.bands]:
            raise CatalogError(
                f"The noise model {self.asset.name!r} lacks {', '.join(missing)}; it has {', '.join(self.bands)}. "
                "Use another, or leave those bands out with the `ignore_bands` setting."
            )

    def part(self, density_bin: int, bands: Sequence[str], min_bands: int = MIN_BANDS) -> Noise:
        """A star counts as recovered if it is measured in `min_bands` of these bands, or in all if they are fewer."""
        n_needed = min(min_bands, len(bands))
        if PER_MODEL in self.asset.checksums:
            return self._per_model(density_bin, bands, n_needed)
        chosen = [self.bands.index(band) for band in bands]
        calibration = np.array(self.asset.metadata["fractional_covariance"])[np.ix_(chosen, chosen)]
        correlations = self._correlations(density_bin, chosen) if self.is_correlated else None
        curves = self.curves(density_bin, bands)
        if tests := self.tests(density_bin, bands):
            return NoiseWithTests(curves, correlations, calibration, n_needed, tests)
        return NoiseCurves(curves, correlations, calibration, n_needed)

    def tests(self, density_bin: int, bands: Sequence[str]) -> Tests | None:
        """The artificial stars, after the cuts and without chance matches. None if the model has not kept them."""
        if TESTS not in self.asset.checksums:
            return None
        rows = pq.ParquetFile(self.asset.intact_file(TESTS)).read(["density_bin", "input_flux", "flux", "observed"])
        in_bin, chosen = rows["density_bin"].to_numpy() == density_bin, [self.bands.index(band) for band in bands]
        inputs, measured, covered = (
            column.to_numpy()[in_bin].reshape(-1, len(self.bands))[:, chosen] for column in rows.columns[1:]
        )
        return Tests(inputs.astype(float), measured.astype(float), covered)

    def curves(self, density_bin: int, bands: Sequence[str]) -> list[BandCurve]:
        rows = self._rows(CURVES, density_bin)
        return [
            BandCurve(
                *(np.array([r[field.name] for r in rows if r["band"] == band], float) for field in fields(BandCurve))
            )
            for band in bands
        ]

    def _rows(self, file: str, density_bin: int) -> list[dict]:
        rows = pq.ParquetFile(self.asset.intact_file(file)).read().to_pylist()
        return [row for row in rows if row["density_bin"] == density_bin]

    def _correlations(self, density_bin: int, chosen: list[int]) -> Correlations:
        rows, shape = self._rows(CORRELATIONS, density_bin), (-1, len(self.bands), len(self.bands))
        flux, matrices = (np.reshape([row[column] for row in rows], shape) for column in ("flux", "correlation"))
        return Correlations(flux[:, chosen, 0], matrices[:, chosen][:, :, chosen])

    def _per_model(self, density_bin: int, bands: Sequence[str], n_needed: int) -> NoisePerModel:
        n_models = self.asset.metadata["n_models"]

        def read(columns: list[str], dtype: type = np.float32) -> np.ndarray:
            rows = range(density_bin * n_models, (density_bin + 1) * n_models)
            return read_matrix(self.asset.intact_file(PER_MODEL), columns, dtype, rows)

        return NoisePerModel(
            bias=read([f"{band}_bias" for band in bands]),
            sigma=read([f"{band}_scatter" for band in bands]),
            correlation=read(correlation_columns(bands) if self.is_correlated else []),
            complete=read([f"{band}_completeness" for band in bands], np.float16),
            n_needed=n_needed,
        )
