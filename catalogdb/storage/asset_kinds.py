"""The one table of the kinds of asset. A new kind needs an entry here, and code that makes it."""

from dataclasses import dataclass
from typing import Any, Literal, NotRequired, TypedDict

# What each kind's manifest must hold, as far as the database's own code relies on it.


class BandFacts(TypedDict):
    name: str
    system: Literal["AB", "Vega"]
    ab_minus_vega: float
    pivot_um: float


class GridFacts(TypedDict):
    kind: Literal["field", "resolved"]
    bands: list[str]
    n_models: int
    n_terms: NotRequired[int]
    n_parts: NotRequired[dict[str, int]]
    forward_depth_av: NotRequired[dict[str, float]]
    forward_error_mag: NotRequired[dict[str, float]]
    default_offsets: NotRequired[dict[str, float]]
    default_floors: NotRequired[dict[str, float]]
    custom_bands: NotRequired[list[BandFacts]]


class DustFacts(TypedDict):
    layout: str
    n_pixels: int
    distance_moduli: list[float]
    tile_spans: list[tuple[int, int]]


class ReddeningFacts(TypedDict):
    nside: int


class NoiseFacts(TypedDict):
    bands: list[str]
    is_correlated: bool
    density_edges: list[float]
    n_models: NotRequired[int]
    fractional_covariance: NotRequired[list[list[float]]]


class CellFacts(TypedDict):
    side: float
    corner: tuple[float, float]
    width: int
    height: int
    middle: tuple[float, float] | None


class PopulationFacts(TypedDict):
    single: bool
    cells: CellFacts | None


@dataclass(frozen=True)
class AssetKind:
    folder: str
    word: str  # as in `catalogdb drop DB WORD NAME`
    noun: str  # for messages
    setting: str | None = None  # that names such an asset in a config
    facts: Any = dict  # the type of its metadata


ASSET_KINDS = {
    kind.folder: kind
    for kind in (
        AssetKind("grids", "grid", "grid", "grid", GridFacts),
        AssetKind("dust", "dust", "dust map", "dust_map", DustFacts),
        AssetKind("reddening", "reddening", "reddening map", "reddening_map", ReddeningFacts),
        AssetKind("offsets", "offsets", "offsets set", "offsets"),
        AssetKind("noise", "noise", "noise model", "noise_model", NoiseFacts),
        AssetKind("profiles", "profile", "dust profile"),
        AssetKind("clusters", "cluster", "cluster fit"),
        AssetKind("populations", "population", "population fit", "population_prior", PopulationFacts),
    )
}
ASSET_SETTINGS = {kind.setting: kind.folder for kind in ASSET_KINDS.values() if kind.setting}

CLUSTER_VIEWS = ("clusters", "cluster_members", "cluster_samples")
POPULATION_VIEWS = ("populations", "histories", "population_samples", "history_samples", "population_stars")
GROUP_VIEWS = (*CLUSTER_VIEWS, *POPULATION_VIEWS)  # of fits that may be by group, so that they have a `label`

# view -> the column that holds an asset's name, and the file that any asset may have for that view
TABLE_VIEWS = {
    "offsets": ("name", "offsets.parquet"),
    "noise": ("noise_model", "curves.parquet"),
    "artificial_stars": ("noise_model", "tests.parquet"),
    "noise_correlations": ("noise_model", "correlations.parquet"),
    **{
        view: ("name", f"{view}.parquet")
        for view in (
            *("dust_profiles", "dust_clouds", "dust_profile_samples"),
            *GROUP_VIEWS,
        )
    },
}
