"""Builds a noise model from files of artificial-star tests."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from catalogdb.errors import CatalogError
from catalogdb.fitter.resolved.artificial_stars import MIN_PER_CORRELATION, Tests, band_curve, correlations
from catalogdb.fitter.resolved.noise import BandCurve
from catalogdb.models.noise.ast_files import AstFile
from catalogdb.models.noise.model import CORRELATIONS, CURVES, TESTS, NoiseLayout
from catalogdb.storage.assets import Asset, StagedAsset
from catalogdb.wording import argument

MIN_RECOVERED = 50
MIN_MEASURED_BINS = 2


def _tests_by_density(files: Sequence[AstFile], edges: Sequence[float]) -> list[Tests]:
    """Split the tests by their own source densities or, where they have none, take one file for each bin."""
    parts, n_bins = [file.tests for file in files], len(edges) + 1
    if n_bins == 1:
        return [Tests.concatenate(parts)]
    if not any(np.isnan(file.density).all() for file in files):
        tests, density = Tests.concatenate(parts), np.concatenate([file.density for file in files])
        bins = np.where(np.isnan(density), -1, np.digitize(density, edges))
        return [tests.take(bins == index) for index in range(n_bins)]
    if len(parts) != n_bins:
        raise CatalogError(
            f"For {n_bins} bins of source density, the tests need a `source_density` column, or positions and a "
            f"{argument('release')} that has one, or else one file for each bin, from the sparsest to the densest."
        )
    return parts


def _curves(tests: Tests, bands: Sequence[str], where: str) -> list[BandCurve]:
    curves = []
    remedy = f"move an edge in {argument('density_edges')}" if where else f"leave the band out with {argument('bands')}"
    for band, injected, measured, count in zip(
        bands, tests.injected.T, tests.measured.T, tests.recovered.sum(axis=0), strict=True
    ):
        curve = band_curve(injected, measured) if count >= MIN_RECOVERED else None
        if curve is None or np.isfinite(curve.scatter).sum() < MIN_MEASURED_BINS:
            raise CatalogError(
                f"There are too few artificial stars{where}: {count} were recovered in {band}, and a band needs "
                f"{MIN_RECOVERED} over a range of magnitudes. Add tests, or {remedy}."
            )
        curves.append(curve)
    return curves


def _correlation_rows(
    tests: Tests, curves: list[BandCurve], bands: Sequence[str], where: str
) -> Iterator[dict[str, Any]]:
    if (count := tests.recovered.all(axis=1).sum()) < (needed := max(MIN_PER_CORRELATION, 10 * len(bands))):
        raise CatalogError(
            f"A full covariance needs simultaneous tests: {needed} or more{where} that were recovered in every band, "
            f"but there are {count}. Add such tests, or leave out {argument('full_covariance')}."
        )
    found = correlations(tests, curves)
    for group, a, b in np.ndindex(found.matrices.shape):
        pair = {"group": group, "band": bands[a], "flux": found.flux[group, a], "other_band": bands[b]}
        yield pair | {"correlation": found.matrices[group, a, b]}


def _test_rows(tests: Tests, density_bin: int, first: int, bands: Sequence[str]) -> pa.Table:
    """A row for each test and band, with the tests numbered from `first`."""
    numbers, places = np.indices(tests.inputs.shape, np.int32).reshape(2, -1)
    return pa.table(
        {
            "density_bin": np.full_like(numbers, density_bin),
            "test": numbers + np.int32(first),
            "band": pa.DictionaryArray.from_arrays(places, list(bands)),
            "input_flux": pa.array(tests.inputs.ravel().astype(np.float32), from_pandas=True),
            "flux": pa.array(tests.measured.ravel().astype(np.float32), from_pandas=True),
            "observed": tests.covered.ravel(),
        }
    )


def build_noise(
    staged: StagedAsset, files: Sequence[AstFile], layout: NoiseLayout, calibration: np.ndarray, cuts: str | None
) -> Asset:
    """`calibration` is the fractional covariance to add, and `cuts` are those that the tests have been through."""
    curve_tables, test_tables, correlation_rows, counts = [], [], [], np.zeros(3, int)
    for density_bin, matched in enumerate(_tests_by_density(files, layout.density_edges)):
        where = f" in density bin {density_bin}" if layout.density_edges else ""
        tests = matched.without_chance_matches()
        test_tables.append(_test_rows(tests, density_bin, counts[0], layout.bands))
        counts += len(tests.inputs), tests.recovered.sum(), matched.recovered.sum() - tests.recovered.sum()
        curves = _curves(tests, layout.bands, where)
        for band, curve in zip(layout.bands, curves, strict=True):
            labels = {"density_bin": [density_bin] * len(curve.flux), "band": [band] * len(curve.flux)}
            values = {name: pa.array(column, mask=np.isnan(column)) for name, column in asdict(curve).items()}
            curve_tables.append(pa.table(labels | values))
        if layout.is_correlated:
            rows = _correlation_rows(tests, curves, layout.bands, where)
            correlation_rows += [{"density_bin": density_bin, **row} for row in rows]

    pq.write_table(pa.concat_tables(curve_tables), staged.folder / CURVES)
    pq.write_table(pa.concat_tables(test_tables), staged.folder / TESTS, compression="zstd")
    if layout.is_correlated:
        pq.write_table(pa.Table.from_pylist(correlation_rows), staged.folder / CORRELATIONS)
    facts = dict(zip(("n_tests", "n_recovered", "n_chance_matches"), counts.tolist(), strict=True))
    metadata = asdict(layout) | facts | {"fractional_covariance": calibration.tolist()}
    return staged.publish(metadata, {"files": [file.name for file in files], "cuts": cuts})
