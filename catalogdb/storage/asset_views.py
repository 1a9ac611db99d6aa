"""The views of assets."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from catalogdb import sql
from catalogdb.fitter.constants import CELL_LABELS
from catalogdb.sql import literal
from catalogdb.storage.asset_kinds import ASSET_KINDS, GROUP_VIEWS, TABLE_VIEWS
from catalogdb.storage.assets import Asset, list_assets
from catalogdb.storage.coefficient_columns import CELLS, slope_columns
from catalogdb.storage.releases import scan_tiles
from catalogdb.storage.store import Store
from catalogdb.storage.unfinished import list_unfinished

_LABEL_SLOPES = [column for label in CELL_LABELS for column in slope_columns(label)]
_DESCRIBED = ("models", "field_models", "model_noise", "dust_tiles", "offsets")


def scan(store: Store, path: Path) -> str:
    """SQL that reads a file of the database, wherever it has moved."""
    return f"_parquet({literal(store.paths.relative(path))})"


def scan_folder(store: Store, folder: Path, n_tiles: int) -> str:
    return scan_tiles(f"_path({literal(store.paths.relative(folder))})", n_tiles)


def asset_views(store: Store) -> str:
    branches = defaultdict(list)
    for kind in ASSET_KINDS:
        for asset in list_assets(store, kind):
            for view, select in _selects(asset):
                branches[view].append(select)
        for parts in list_unfinished(store, kind):
            for view in set(parts.tables) & set(TABLE_VIEWS):
                label, file = TABLE_VIEWS[view]
                rows = scan(store, parts.folder / "*" / file)
                branches[view].append(f"SELECT {literal(parts.name)} AS {label}, * FROM {rows}")
    # sql/views/assets.sql gives the columns of these when there are no assets. The others have only their labels.
    described = {view: sql.more_rows(branches[view]) for view in _DESCRIBED}
    plain = (
        sql.load(
            "views/asset_table", view=view, columns=_text_columns(view, label), branches=sql.more_rows(branches[view])
        )
        for view, (label, _) in TABLE_VIEWS.items()
        if view not in described
    )
    no_slopes = ", ".join(f"NULL::FLOAT AS {column}" for column in _LABEL_SLOPES)
    return "\n".join([sql.load("views/assets", label_slopes=no_slopes, **described), *plain])


def _text_columns(view: str, label: str) -> str:
    names = (label, "release", "label") if view in GROUP_VIEWS else (label,)
    return ", ".join(f"NULL::VARCHAR AS {name}" for name in names)


def _selects(asset: Asset) -> Iterator[tuple[str, str]]:
    def read(file: str) -> str:
        return scan(asset.store, asset.folder / file)

    name = literal(asset.name)
    if asset.kind == "grids" and asset.metadata["kind"] == "resolved":
        parts = {part: read(f"{part}.parquet") for part in ("models", "stars", "dust")}
        yield "models", sql.load("views/resolved_models", grid=name, **parts)
    elif asset.kind == "grids":
        models = f"SELECT {name} AS grid, * FROM {read('models.parquet')}"
        cells = f" POSITIONAL JOIN (SELECT {', '.join(_LABEL_SLOPES)} FROM {read(CELLS)})"
        yield "models", models
        yield "field_models", models + cells * (CELLS in asset.checksums)
    elif asset.kind == "noise" and "models.parquet" in asset.checksums:
        yield "model_noise", f"SELECT {name} AS noise_model, * FROM {read('models.parquet')}"
    elif asset.kind == "dust":
        moduli = literal(",".join(map(repr, asset.metadata["distance_moduli"])).join("[]"))
        tiles = scan_folder(asset.store, asset.folder, len(asset.metadata["tile_spans"]))
        yield "dust_tiles", f"SELECT {name} AS name, *, {moduli}::FLOAT[] AS distance_moduli FROM {tiles}"
    for view, (label, file) in TABLE_VIEWS.items():
        if file in asset.checksums:
            yield view, f"SELECT {name} AS {label}, *{_added_since(asset, view)} FROM {read(file)}"


def _added_since(asset: Asset, view: str) -> str:
    """The columns that a cluster fit of 0.1.0 lacks, and that queries select by."""
    if asset.kind != "clusters" or "group_by" in asset.provenance:
        return ""
    release = literal(str(asset.provenance.get("release")))
    return {"clusters": ", 'ok' AS status", "cluster_samples": f", {release} AS release"}.get(view, "")
