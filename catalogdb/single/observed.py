"""One star's measurements, read and corrected by the code of ingest."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from catalogdb.base.bands import Band
from catalogdb.base.sky import equatorial_of, sky_columns
from catalogdb.errors import CatalogError
from catalogdb.fitter.measurements import MEASUREMENTS
from catalogdb.ingest.column_map import BandRule, Rule
from catalogdb.ingest.gaia_zero_point import ZeroPoint
from catalogdb.ingest.header import Header
from catalogdb.ingest.normalize import Place, check_scales, normalize
from catalogdb.ingest.plan import Plan, Request, make_plan
from catalogdb.ingest.readers.files import open_sources, reading
from catalogdb.ingest.readers.source import Source
from catalogdb.ingest.saturation import CORRECTED, LEFT_OUT
from catalogdb.ingest.star_key import star_keys
from catalogdb.ingest.units import MAGNITUDE_SYSTEMS, flux_factor, magnitude_factor, quantity_factor, tidy_unit
from catalogdb.single.names import PLAIN_NUMBERS, POSITIONS
from catalogdb.single.typed import read_value

Bands = Mapping[str, Band | None]

_ARCSEC_ERROR = 5e-4  # no parallax has so small an error in mas
_LARGEST_ZERO_POINT_MAS = 1.0  # Gaia's are under 0.15 mas, but are published in µas
_ARC_SIGNS = str.maketrans({"°": "d", "′": "'", "″": '"'})


@dataclass(frozen=True)
class Observed:
    values: Mapping[str, float] = field(default_factory=dict)  # under the names of the view `stars`; all are known
    notes: tuple[str, ...] = ()
    name: str | None = None
    zero_point: str | None = None  # of its parallax, as an ingest describes it; None if it was given none, not even 0

    @property
    def bands(self) -> list[str]:
        return [name.removesuffix("_flux") for name in self.values if name.endswith("_flux")]

    @property
    def measurements(self) -> list[str]:
        return [name for name in MEASUREMENTS if name in self.values]

    @property
    def has_position(self) -> bool:
        return "ra" in self.values

    def __or__(self, later: "Observed") -> "Observed":
        zero_point = (later if "parallax" in later.values else self).zero_point
        values = {**self.values, **later.values}
        return Observed(values, self.notes + later.notes, later.name or self.name, zero_point)

    def toward(self, l_deg: float, b_deg: float) -> "Observed":
        ra, dec = equatorial_of(np.array([l_deg]), np.array([b_deg]))
        return self | Observed({"ra": float(ra[0]), "dec": float(dec[0])})

    def without(self, names: Collection[str]) -> "Observed":
        columns = {name + ending for name in names for ending in ("", "_error", "_flux", "_flux_err")}
        return replace(self, values={name: value for name, value in self.values.items() if name not in columns})

    def table(self) -> pa.Table:
        """The row that a database would hold, key and all, so that the fit is the same too."""
        inputs = {name: np.array([value]) for name, value in self.values.items()}
        sky = sky_columns(inputs["ra"], inputs["dec"], galactic=False)
        return pa.table(inputs | sky | {"_star_key": star_keys(inputs)})


def from_table(table: Any, request: Request) -> Observed:
    """The only row of a file or table that ingest can read."""
    source, *others = open_sources(table, None)
    with reading(source.name):
        batches = filter(len, source.batches())
        batch = next(batches, None)
        if batch is None or len(batch) > 1 or others or next(batches, None) is not None:
            raise CatalogError(f"{source.name} must hold one star. To fit several, use `ingest` and `fit`.")
    plan = make_plan(source, replace(request, needs_id=False, needs_position=False))
    with suppress(CatalogError):  # which can now only be for want of a position
        plan = make_plan(source, replace(request, needs_id=False))
    if plan.check_units:
        check_scales(plan, batch)
    observed = _normalized(plan, batch)
    column = plan.source_id.column if plan.source_id else plan.header.find("name")
    name = batch[column][0].as_py() if column in batch.schema.names else None
    return replace(observed, notes=plan.notes + observed.notes, name=None if name is None else str(name))


def from_typed(given: Mapping[str, Any], bands: Bands) -> Observed:
    """`given` has full names."""
    if (coordinates := given.keys() & POSITIONS) not in (set(), {"ra", "dec"}, {"l", "b"}):
        raise CatalogError(f"A position is ra and dec, or l and b, not {' and '.join(sorted(coordinates))}.")
    position = {name: Rule(column=name) for name in POSITIONS if name in given}
    cells: dict[str, Any] = {name: _coordinate(name, given[name]) for name in position}
    quantities: dict[str, Rule] = {}
    photometry: dict[str, BandRule] = {}
    notes, zero_point = [], None
    for name in (name for name in given if name not in position):
        number, error, unit, is_lopsided = read_value(name, given[name])
        if is_lopsided:
            notes.append(f"The two errors of {name} were averaged.")
        if name == "parallax_zero_point":
            zero_point = _zero_point(number, unit)
        elif name in PLAIN_NUMBERS:
            cells[name], quantities[name] = number, Rule(column=name)
        elif error is None or error <= 0:
            raise CatalogError(f"{name} needs an error above zero, as in {name}={number:g}+-ERROR.")
        elif name in MEASUREMENTS:
            cells |= _measurement(name, number, error, unit)
            quantities[name] = Rule(column=name, error=f"{name}_error")
        else:
            cells |= {name: number, f"{name}_error": error}
            photometry[name] = _band_rule(name, bands[name], unit)
    if zero_point and "parallax" not in given:
        raise CatalogError("parallax_zero_point applies to a typed parallax. Give that too.")
    if not cells:
        return Observed()

    batch = pa.record_batch({name: [cell] for name, cell in cells.items()})
    source = Source("The star", batch.schema, lambda: iter([batch]))
    plan = Plan(
        source,
        Header(source),
        surveys=(),
        source_id=None,
        position=position,
        quantities=quantities,
        bands=photometry,
        parallax_zero_point=zero_point,
        set_aside_repeats=False,
        check_units=False,
        bands_as_given=frozenset(),
    )
    observed = _normalized(plan, batch, is_typed=True)
    return replace(observed, notes=(*notes, *observed.notes))


def _band_rule(name: str, band: Band | None, unit: str | None) -> BandRule:
    kind = "mag" if (tidy_unit(unit) or "mag").lower() in MAGNITUDE_SYSTEMS else "flux"
    rule = BandRule.model_validate({kind: name, "error": f"{name}_error", "unit": unit}).but(band=band)
    try:
        (magnitude_factor if rule.is_mag else flux_factor)(rule, tidy_unit(unit), name)
    except CatalogError:
        raise CatalogError(f"{name} cannot be in {unit!r}. Give a magnitude, or a flux density such as mJy.") from None
    return rule


def _coordinate(name: str, value: Any) -> float | str:
    """Degrees, or sexagesimal text for ingest to read."""
    if isinstance(value, str):
        value = value.strip().removesuffix("°").translate(_ARC_SIGNS)
    try:
        number, _, unit, _ = read_value(name, value)
        return _converted(name, number, unit)
    except CatalogError:
        if isinstance(value, str):
            return value
        raise


def _zero_point(number: float, unit: str | None) -> ZeroPoint:
    if not unit and abs(number) > _LARGEST_ZERO_POINT_MAS:
        raise CatalogError(
            f"parallax_zero_point is in mas, and none is as large as {number:g}. Add its unit, such as uas."
        )
    return ZeroPoint(_converted("parallax", number, unit))


def _measurement(name: str, number: float, error: float, unit: str | None) -> dict[str, float]:
    if name == "parallax" and not unit and error < _ARCSEC_ERROR:
        raise CatalogError(
            f"A parallax is in mas, and no error is as small as {error:g}. Add its unit, such as arcsec."
        )
    return {name: _converted(name, number, unit), f"{name}_error": _converted(name, error, unit)}


def _converted(name: str, number: float, unit: str | None) -> float:
    stored = MEASUREMENTS[name].unit if name in MEASUREMENTS else "deg"
    unit = tidy_unit(unit)
    try:
        if stored or unit in (None, "dex", "dex(cm/s2)", "cgs"):
            return number * quantity_factor(name, unit, name)
    except CatalogError:
        pass
    raise CatalogError(f"{name} cannot be in {unit!r}. Give it in {stored or 'dex'}.")


def _normalized(plan: Plan, batch: pa.RecordBatch, is_typed: bool = False) -> Observed:
    names = [*(("ra", "dec") if plan.position else ()), *plan.quantities]
    names += [f"{name}_error" for name in plan.quantities if name in MEASUREMENTS]
    names += [f"{band}_flux{ending}" for band in plan.bands for ending in ("", "_err")]
    schema = pa.schema({"source_id": pa.int64()} | dict.fromkeys([*names, "parallax_zero_point"], pa.float64()))
    result = normalize(replace(plan, source_id=None, others={}, has_spectra=False), batch, Place(0, 0, 0), schema)
    for fault in result.set_aside.to_pylist():
        raise CatalogError(f"{plan.source.name} cannot be fitted ({fault['reason']}: {fault['detail']}). Mend that.")
    row = result.stars.to_pylist()[0]
    observed = Observed({name: row[name] for name in names if row[name] is not None})

    outcomes = {name: outcome for (name, outcome), count in result.counts.items() if count and outcome != "measured"}
    kept = {*observed.bands, *observed.values}
    for name in (*plan.bands, *plan.quantities) if is_typed else ():
        if name not in kept and outcomes.get(name) != LEFT_OUT:
            raise _implausible(name)
    bare = [name for name in observed.measurements if f"{name}_error" not in kept]
    bare += [band for band in observed.bands if f"{band}_flux_err" not in kept]
    outcomes |= dict.fromkeys(bare, "no error")
    observed = observed.without(bare)
    notes = ["The XP spectrum was left out. `fit` and `fit_table` use it."] if plan.has_spectra else []
    for outcome in dict.fromkeys(outcomes.values()):
        listed = ", ".join(name for name in outcomes if outcomes[name] == outcome)
        is_kept = any(name in {*observed.bands, *observed.values} for name in outcomes if outcomes[name] == outcome)
        is_plain = is_kept or outcome in (CORRECTED, LEFT_OUT)
        notes.append(f"{outcome.capitalize()}: {listed}." if is_plain else f"Left out ({outcome}): {listed}.")
    if zero_point := row["parallax_zero_point"]:
        notes.append(f"A zero point of {zero_point:.3f} mas was subtracted from the parallax.")
    described = plan.parallax_zero_point.describe(bool(plan.position)) if plan.parallax_zero_point else None
    return replace(observed, notes=tuple(notes), zero_point=None if zero_point is None else described)


def _implausible(name: str) -> CatalogError:
    kind = MEASUREMENTS.get(name)
    limits = f"lies outside {kind.plausible[0]:g} to {kind.plausible[1]:g} {kind.unit}".strip() if kind else "is absurd"
    return CatalogError(
        f"{name} or its error {limits}, or is a catalog's code for no value, such as 99.99. Mend it or leave it out."
    )
