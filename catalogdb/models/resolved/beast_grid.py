"""Import of the BEAST's SED grids. A model's number is its row in the file."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from catalogdb.base.bands import Band, known_bands
from catalogdb.errors import CatalogError
from catalogdb.fitter.physics.passband import AB_FLUX
from catalogdb.models.resolved.calibration import vega_flux
from catalogdb.models.resolved.grid import MAX_BANDS, MODELS, ResolvedGrid, model_piece, publish_grid
from catalogdb.models.resolved.parquet import PIECE_ROWS, Columns, write_pieces
from catalogdb.models.stellar.files import open_hdf5
from catalogdb.storage.assets import stage_asset
from catalogdb.storage.store import Store
from catalogdb.wording import argument

STAR_NAMES = {
    "mini": "M_ini",
    "mact": "M_act",
    "loga": "logA",
    "z": "Z",
    "logl": "logL",
    "logt": "logT",
    "logg": "logg",
}
DUST_NAMES = {"distance": "distance", "av": "Av", "rv": "Rv", "f_a": "f_A"}
PC_PER_KPC = 1000


class _Axis:
    """Numbers the distinct rows of labels in the order in which they first come."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}
        self._names: list[str] = []

    def number(self, labels: Columns) -> np.ndarray:
        self._names = list(labels)
        rows = np.stack(list(labels.values()), axis=1, dtype=np.float64)
        keys = pa.Array.from_buffers(pa.binary(rows[0].nbytes), len(rows), [None, pa.py_buffer(rows)])
        distinct = keys.dictionary_encode()
        numbers = [self._numbers.setdefault(key, len(self._numbers)) for key in distinct.dictionary.to_pylist()]
        return np.take(numbers, distinct.indices.to_numpy())

    def columns(self) -> dict[str, np.ndarray]:
        rows = np.frombuffer(b"".join(self._numbers)).reshape(len(self._numbers), -1)
        return dict(zip(self._names, rows.T.copy(), strict=True))


def _read_vega(path: Path, bands: Sequence[str]) -> np.ndarray:
    with open_hdf5(path) as file:
        if "sed" not in file:
            raise CatalogError(f"{path} has no table `sed`. Give the vega.hd5 of the BEAST's library.")
        fluxes = dict(zip(np.char.decode(file["sed"]["FNAME"]), file["sed"]["LUM"].tolist(), strict=True))
    if missing := [band for band in bands if not fluxes.get(band, 0) > 0]:
        raise CatalogError(
            f"{path} has no flux for {', '.join(missing)}. Give the vega.hd5 that the grid was made with."
        )
    return np.array([fluxes[band] for band in bands])


def _read_bands(file: Any) -> list[str]:
    """The grid's bands, once its tables are seen to be whole."""
    table, shape = file["grid"], file["seds"].shape
    names = {key.lower(): value for key, value in table.attrs.items()}.get("filters", "")
    bands = (names.decode() if isinstance(names, bytes) else names).split()
    if not len(table) or shape != (len(table), len(bands)):
        raise CatalogError(
            f"{file.filename} has {len(table):,} models and names {len(bands)} `filters`, but its `seds` has the shape "
            f"{shape}. Give an SED grid of the BEAST's, not a spectral grid."
        )
    if len(bands) > MAX_BANDS:
        raise CatalogError(f"{file.filename} has {len(bands)} bands, and the limit is {MAX_BANDS}.")
    required = {*STAR_NAMES.values(), *DUST_NAMES.values(), "weight"} - {"f_A"}
    if missing := sorted(required - set(table.dtype.names)):
        raise CatalogError(f"The table `grid` of {file.filename} lacks {', '.join(missing)}. Make it with BEAST 2.")
    return bands


def _labels(rows: np.ndarray, first_row: int, path: Path) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    present = rows.dtype.names or ()
    for name in {*STAR_NAMES.values(), *DUST_NAMES.values()}.intersection(present):
        valid = np.isfinite(rows[name]) & ((rows[name] > 0) | (name not in ("Z", "Rv", "distance")))
        if not valid.all():
            raise CatalogError(f"Row {first_row + valid.argmin()} of {path} has {name} = {rows[name][valid.argmin()]}.")
    star = {ours: rows[theirs] for ours, theirs in STAR_NAMES.items()}
    if "specgrid_indx" in present:
        star["specgrid_indx"] = rows["specgrid_indx"]
    dust = {ours: rows[theirs] if theirs in present else np.ones(len(rows)) for ours, theirs in DUST_NAMES.items()}
    return star, dust | {"distance": dust["distance"] / PC_PER_KPC}


def _band_facts(bands: Sequence[str], vega: np.ndarray, wavelengths_aa: np.ndarray) -> dict[str, Any]:
    """The BEAST works in Vega's system, whereas a band that we know as AB stays AB."""
    ab_minus_vega = -2.5 * np.log10(vega * wavelengths_aa**2 / AB_FLUX)
    zero_points, custom = {}, []
    for name, flam, offset, wavelength in zip(bands, vega, ab_minus_vega, wavelengths_aa, strict=True):
        if (band := known_bands().get(name)) is None:
            custom.append(band := Band(name, "Vega", float(offset), float(wavelength / 1e4), has_curve=False))
        zero_points[name] = float(flam / vega_flux(band))
    return {
        "bands": list(bands),
        "zero_points_flam": zero_points,
        "wavelengths_aa": dict(zip(bands, wavelengths_aa.tolist(), strict=True)),
        "custom_bands": [asdict(band) for band in custom],
    }


def import_beast_grid(store: Store, path: Path, name: str, vega: Path | None) -> ResolvedGrid:
    if vega is None:
        raise CatalogError(
            f"{path} is a BEAST grid, whose fluxes need Vega's to be compared with a catalog. "
            f"Add {argument('vega')} with the vega.hd5 of the BEAST's library, which is usually in ~/.beast."
        )
    with stage_asset(store, "grids", name) as staged, open_hdf5(path) as file:
        bands = _read_bands(file)
        facts = _band_facts(bands, _read_vega(vega, bands), file["lamb"][:])
        facts |= {"n_models": len(file["seds"]), "n_non_finite": 0}
        zero_points = np.array(list(facts["zero_points_flam"].values()))
        stars, dust = _Axis(), _Axis()
        dust_free: dict[str, dict[int, float]] = {b: {} for b in bands if f"log{b}_nd" in file["grid"].dtype.names}

        def pieces() -> Iterator[Columns]:
            for start in range(0, facts["n_models"], PIECE_ROWS):
                rows, flux = file["grid"][start : start + PIECE_ROWS], file["seds"][start : start + PIECE_ROWS]
                star_labels, dust_labels = _labels(rows, start, path)
                places = stars.number(star_labels), dust.number(dust_labels)
                for band, fluxes in dust_free.items():
                    seen, first = np.unique(places[0], return_index=True)
                    at_kpc = 10 ** rows[f"log{band}_nd"][first] * dust_labels["distance"][first] ** 2
                    fluxes.update(zip(seen.tolist(), at_kpc / facts["zero_points_flam"][band], strict=True))
                finite = np.isfinite(flux).all(axis=1) & np.isfinite(rows["weight"])
                facts["n_non_finite"] += int((~finite).sum())
                flux = np.where(finite[:, None], flux, 0) / zero_points
                weight = np.where(finite, rows["weight"], 0).clip(0)
                yield model_piece(start, places, weight, dict(zip(bands, flux.T, strict=True)))

        write_pieces(staged.folder / MODELS, pieces())
        intrinsic = {f"{band}_flux_kpc": np.array(list(fluxes.values())) for band, fluxes in dust_free.items()}
        labels = stars.columns() | intrinsic
        labels["q"] = np.zeros(len(labels["mini"]))
        return publish_grid(staged, labels, dust.columns(), facts, {"file": path.name})
