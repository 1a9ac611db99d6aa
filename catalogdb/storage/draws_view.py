"""Writes the view `draws`, which unpacks each fit's lists and works out the labels of every draw."""

from collections.abc import Sequence

from catalogdb import sql
from catalogdb.fitter.constants import DEPARTURE_EFFECTS, DERIVED, FIELD_LABELS
from catalogdb.sql import literal
from catalogdb.storage.coefficient_columns import slope_columns
from catalogdb.storage.configs import Config


def draws_script(configs: Sequence[Config]) -> str:
    n_draws = {config.key: config.settings["n_draws"] for config in configs if not config.settings["summaries_only"]}
    grids = sorted({config.settings["grid"] for config in configs if config.engine == "field"})
    return sql.load(
        "views/draws",
        keys=f"{literal(list(n_draws))}::VARCHAR[]",
        n_draws=f"({literal(list(n_draws.values()))}::INTEGER[])",
        field_grids=f"{literal(grids)}::VARCHAR[]",
        derived=_derived(),
        differences=_differences(),
    )


def _differences() -> str:
    """Each label of a draw `d` less that of its model, from its place in the cell and its departures."""

    def shift(label: str) -> str:
        return f"_shift(place, {', '.join(slope_columns(label))})"

    def difference(label: str) -> str:
        if label == "loga":
            return f"coalesce(_log_ageing(pow(10, loga::DOUBLE - 9), {shift('age_gyr')}), 0)"
        moves = (f"{effects[label]} * d.{name}" for name, effects in DEPARTURE_EFFECTS.items() if label in effects)
        return " + ".join([shift(label), *moves])

    return ", ".join(f"{difference(label)} AS d{label}" for label in FIELD_LABELS)


def _derived() -> str:
    def log(constant: float, exponents: dict[str, float]) -> str:
        terms = (f"{power} * ({label}::DOUBLE + d{label})" for label, power in exponents.items())
        return " + ".join([literal(constant), *terms])

    return ", ".join(f"pow(10, {log(*law)})::FLOAT AS {name}" for name, law in DERIVED.items())
