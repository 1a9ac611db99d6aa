"""Export of the BEAST's `_stats.fits` and `_pdf1d.fits`. A star without a posterior has NaN, and -1 for its models."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
from astropy.coordinates import Angle
from astropy.io import fits
from astropy.table import Table

from catalogdb.analysis.resolved.beast_quantities import BeastQuantities
from catalogdb.analysis.resolved.fitted import Fitted, Posterior
from catalogdb.base.arrow import float_column
from catalogdb.base.threads import usable_cores
from catalogdb.errors import CatalogError
from catalogdb.export.outputs import appearing_whole, check_target
from catalogdb.fitter.constants import STATISTICS
from catalogdb.fitter.resolved.marginals import summarize_rows
from catalogdb.models.resolved.beast_grid import DUST_NAMES, PC_PER_KPC, STAR_NAMES
from catalogdb.wording import argument

MAX_STARS = 2_000_000
_STARS_PER_TASK = 64
_SUFFIXES = {"mean": "Exp", "p16": "p16", "p50": "p50", "p84": "p84"}
_STATISTICS = [STATISTICS.index(name) for name in _SUFFIXES]
# Columns of `fits` -> theirs. These are spread over the grid's cells, so they replace the posterior's own.
_PERCENTILES = {
    f"{ours}_{level}": f"{theirs}_{level}"
    for ours, theirs in (STAR_NAMES | DUST_NAMES | {"radius": "radius", "rv_a": "Rv_A"}).items()
    for level in ("p16", "p50", "p84")
}
_CATALOG_COLUMNS = ("field", "inside_brick", "inside_chipgap")


class _Tables:
    """Both files' arrays. The posteriors, at 25 kB a star, wait on disk."""

    def __init__(self, fitted: Fitted, stars: pa.Table, scratch: Path | None) -> None:
        self.fitted, self.stars, population = fitted, stars, fitted.engine.population
        used = np.unique(fitted.engine.population.density_bins(stars)).tolist()
        self.quantities = BeastQuantities(population, [population.searchable(index) for index in used])
        self.statistics = np.full((len(self.quantities.bins), 1 + len(_SUFFIXES), len(stars)), np.nan)
        self.goodness, self.models = np.full((3, len(stars)), np.nan), np.full((3, len(stars)), -1)
        self.pdfs: dict[str, np.ndarray] = {}
        for name, bins in self.quantities.bins.items() if scratch else ():
            self.pdfs[name] = np.memmap(
                f"{scratch}/{len(self.pdfs)}", ">f4", mode="w+", shape=(len(stars) + 1, len(bins.centres))
            )
            self.pdfs[name][-1] = bins.centres

    def fill(self, start: int) -> None:
        for row, posterior in enumerate(self.fitted.posteriors(self.stars.slice(start, _STARS_PER_TASK)), start):
            if posterior is not None:
                self._add(row, posterior)

    def _add(self, row: int, posterior: Posterior) -> None:
        tally, models = posterior.tally, posterior.models
        star = models.fitter.tree.places[tally["best_slot"], 0]
        spectra = self.fitted.engine.population.grid.stars.get("specgrid_indx")
        self.goodness[:, row] = tally["chi2_min"], tally["log_best"], tally["log_best"] + np.log(tally["mass"])
        self.models[:, row] = (
            *models.model_id[[tally["chi2_slot"], tally["best_slot"]]],
            star if spectra is None else spectra[star],
        )

        statistics, all_bins = [], iter(self.quantities.bins.items())
        for values, probability, best in self.quantities.marginals(posterior):
            statistics.append(np.column_stack([best, summarize_rows(values, probability)[:, _STATISTICS]]))
            for points, (name, bins) in zip(values, all_bins, strict=False) if self.pdfs else ():
                self.pdfs[name][row] = np.bincount(bins.find(points), probability, len(bins.centres))
        self.statistics[:, :, row] = np.concatenate(statistics)

    def write_stats(self, path: Path) -> None:
        engine, stars = self.fitted.engine, self.stars
        grid, bands = engine.population.grid, engine.population.bands
        table = Table(_identification(stars, self.fitted.release.name))
        for band, zero_point in zip(bands, grid.zero_points(bands), strict=True):
            table[band] = float_column(stars, f"{band}_flux") * zero_point
        for name, columns in zip(self.quantities.bins, self.statistics, strict=True):
            table.add_columns(
                list(columns), names=[f"{name}_{end}" for end in ("Best", *_SUFFIXES.values())], copy=False
            )
        for ours, theirs in _PERCENTILES.items():
            table[theirs] = float_column(stars, f"_{ours}") * (PC_PER_KPC if ours.startswith("distance") else 1)

        per_flam = engine.photometry(stars).log_constant(np.log(grid.zero_points(bands)))
        table["chi2min"] = self.goodness[0]
        table["Pmax"], table["total_log_norm"] = self.goodness[1:] + per_flam
        table["chi2min_indx"], table["Pmax_indx"], table["specgrid_indx"] = self.models
        filters = Table(
            {"filternames": bands, "wavelengths": [grid.asset.metadata["wavelengths_aa"][b] for b in bands]}
        )
        fits.HDUList([fits.PrimaryHDU(), fits.table_to_hdu(table), fits.table_to_hdu(filters)]).writeto(path)

    def write_pdfs(self, path: Path) -> None:
        """An image for each quantity: a row for each star, and last the bins' values."""
        images = [fits.ImageHDU(pdf, fits.Header({"EXTNAME": name})) for name, pdf in self.pdfs.items()]
        fits.HDUList([fits.PrimaryHDU(np.zeros((2, 2))), *images]).writeto(path)


def _identification(stars: pa.Table, survey: str) -> dict[str, np.ndarray]:
    ra, dec = float_column(stars, "ra"), float_column(stars, "dec")
    if stars["ra"].null_count:
        names = np.array([f"{survey} {each}".encode("ascii", "backslashreplace") for each in stars["source_id"]])
    else:
        hours = Angle(ra, "deg").to_string(unit="hourangle", sep="", precision=4, pad=True)
        degrees = Angle(dec, "deg").to_string(sep="", precision=3, pad=True, alwayssign=True)
        names = np.char.add(np.char.add(f"{survey} J", hours), degrees)
    columns = {"Name": names, "RA": ra, "DEC": dec}
    for name in stars.column_names:
        if name.lower() in ("source_id", *_CATALOG_COLUMNS) and not stars[name].null_count:
            values = np.array(stars[name].to_pylist())
            columns[name.lower()] = (
                np.char.encode(values, "ascii", "backslashreplace") if values.dtype.kind == "U" else values
            )
    return columns | {"beast_idx": np.arange(len(stars))}


def export_beast(fitted: Fitted, prefix: Path, pdf1d: bool, overwrite: bool) -> list[Path]:
    paths = [prefix.with_name(f"{prefix.name}_{kind}.fits") for kind in ("stats", "pdf1d")[: 1 + pdf1d]]
    for path in paths:
        check_target(path, overwrite)
    stars = fitted.stars(limit=MAX_STARS + 1, columns=list(_PERCENTILES))
    if not 0 < len(stars) <= MAX_STARS:
        found = "more" if len(stars) else "none"
        raise CatalogError(
            f"These files hold from 1 to {MAX_STARS:,} fitted stars, and there are {found}. "
            f"Choose some with {argument('where')}."
        )

    with fitted.selection.store.staging() as scratch, appearing_whole(paths[0], overwrite) as draft:
        tables = _Tables(fitted, stars, scratch if pdf1d else None)
        with ThreadPoolExecutor(usable_cores()) as pool:
            list(pool.map(tables.fill, range(0, len(stars), _STARS_PER_TASK)))
        tables.write_stats(draft)
        if pdf1d:
            tables.write_pdfs(draft.with_name(paths[1].name))
    return paths
