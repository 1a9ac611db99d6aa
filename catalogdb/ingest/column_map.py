"""Column maps: which column holds what. Users' maps and the presets share this one TOML format."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AliasChoices, BeforeValidator, Field, FiniteFloat, InstanceOf, PositiveFloat, model_validator

from catalogdb.base.bands import Band
from catalogdb.base.validation import read_toml, validate
from catalogdb.storage.releases import MEASUREMENTS

POSITIONS = ("ra", "dec", "l", "b")
WITHOUT_ERRORS = ("pmra_pmdec_corr", "source_density")
QUANTITIES = ("source_id", *POSITIONS, *MEASUREMENTS, *WITHOUT_ERRORS)

Flags = dict[str, list[Any]]  # column -> the values that raise the flag
ONE_OR_SEVERAL = BeforeValidator(lambda entry: entry if isinstance(entry, list) else [entry])


@dataclass(frozen=True)
class Colours:
    """Gaia's three bands, and the columns from which a missing BP or RP follows."""

    bands: tuple[str, ...]  # G, BP, RP
    zero_points: tuple[float, ...]
    is_dr3: bool
    bp_rp: str | None
    bp_g: str | None
    g_rp: str | None
    excess: str | None


class Table(pydantic.BaseModel):
    """A TOML table of a column map. Fields with an alias are internal: a user's file cannot set them."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Rule(Table):
    """How to read one quantity. A column may be one element of an array, as in `mag[0]`."""

    column: str
    error: str | PositiveFloat | None = None
    ivar: str | None = None
    unit: str | None = None
    missing: tuple[float, ...] = ()
    reject: Flags = {}
    other_error: str | None = Field(default=None, validation_alias="_other_error")  # if errors have two sides

    @model_validator(mode="before")
    @classmethod
    def _check_entry(cls, entry: Any) -> Any:
        if isinstance(entry, Mapping) and len(entry.keys() & {"error", "snr", "ivar"}) > 1:
            raise ValueError("Give only one of error, snr and ivar")
        return {"column": entry} if isinstance(entry, str) else entry

    @property
    def error_column(self) -> str | None:
        return self.error if isinstance(self.error, str) else self.ivar

    @property
    def has_error(self) -> bool:
        return self.error is not None or self.error_column is not None

    @property
    def flags(self) -> dict[str, Flags]:
        return {"reject": self.reject}


class BandRule(Rule):
    """How to read one band, from the column that `mag` or `flux` names."""

    column: str = Field("", validation_alias=AliasChoices("mag", "flux"))
    mag: str | None = None
    flux: str | None = None
    snr: str | None = None
    system: Literal["AB", "Vega", "Sirius"] | None = None
    zero_point: FiniteFloat | None = None
    softening: PositiveFloat | None = None
    upper_limit: Flags = {}
    limit_sigma: PositiveFloat | None = None
    band: InstanceOf[Band] | None = Field(None, validation_alias="_band")  # filled in once the rule is known to be used
    typical_errors: bool = Field(False, validation_alias="_typical_errors")  # Gaia's, where the file has none
    colours: InstanceOf[Colours] | None = Field(None, validation_alias="_colours")  # if it comes from Gaia's colours

    @model_validator(mode="before")
    @classmethod
    def _check_table(cls, entry: Any) -> Any:
        if not isinstance(entry, Mapping):
            raise ValueError('Write a table, such as { mag = "gmag", error = "e_gmag" }')
        return entry

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if (self.mag is None) == (self.flux is None):
            raise ValueError("Name the column with exactly one key: mag or flux")
        if (self.zero_point if self.is_mag else self.softening) is not None:
            raise ValueError("zero_point applies only to a flux, and softening only to a mag")
        return self

    @property
    def is_mag(self) -> bool:
        return self.mag is not None

    @property
    def error_column(self) -> str | None:
        return super().error_column or self.snr

    @property
    def flags(self) -> dict[str, Flags]:
        return {"reject": self.reject, "upper_limit": self.upper_limit}


class ColumnMap(Table):
    """Each quantity and band has a list of rules, of which the first that a file satisfies is used."""

    name: str = Field("", validation_alias="_name")
    bands: dict[str, Annotated[list[BandRule], ONE_OR_SEVERAL]] = {}
    missing: tuple[float, ...] = ()
    keep: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    rename: dict[str, Annotated[str, Field(min_length=1)]] = {}
    parallax_zero_point: FiniteFloat | Literal["gaia_dr3", "gaia_dr4"] | None = None
    correct_saturation: bool | None = None  # None corrects every band that is not in the stored form
    number_rows: bool = False
    set_aside_repeats: bool = False
    prefer: tuple[str, ...] = ()
    check_units: bool = True

    @property
    def quantities(self) -> dict[str, list[Rule]]:
        return {name: rules for name in QUANTITIES if (rules := getattr(self, name, None)) is not None}


_QUANTITY_KEYS: dict[str, Any] = dict.fromkeys(QUANTITIES, (Annotated[list[Rule], ONE_OR_SEVERAL], None))
_MapWithQuantities = pydantic.create_model("ColumnMap", __base__=ColumnMap, **_QUANTITY_KEYS)


def load_column_map(columns: str | os.PathLike[str] | Mapping[str, Any] | None) -> ColumnMap:
    if columns is None or isinstance(columns, Mapping):
        return parse_column_map(columns or {}, "the column map")
    return parse_column_map(read_toml(os.fspath(columns)), os.fspath(columns))


def parse_column_map(document: Mapping[str, Any], name: str) -> ColumnMap:
    return validate(_MapWithQuantities, document, name).but(name=name)
