"""The grid that `fit` uses when none is named. It is built once for each user, and copied into each database."""

import shutil
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress

from catalogdb.base.bands import known_bands
from catalogdb.base.files import digest, locked
from catalogdb.errors import CatalogError, Damaged
from catalogdb.models.stellar import DATA
from catalogdb.storage import user_cache
from catalogdb.storage.assets import Asset, has_asset, list_assets, open_asset, stage_asset
from catalogdb.storage.store import Store
from catalogdb.wording import argument

VERSION = 7  # raise it when the bundled data, the default recipe or the builder changes the models
# Every built-in grid has these, so that any choice among them shares one grid and one tree.
COMMON_BANDS = (
    *("Gaia_G_DR3", "Gaia_BP_DR3", "Gaia_RP_DR3", "PS_g", "PS_r", "PS_i", "PS_z", "PS_y"),
    *("2MASS_J", "2MASS_H", "2MASS_Ks", "WISE_W1", "WISE_W2", "WISE_W3", "WISE_W4"),
)


def builtin_bands(bands: Iterable[str]) -> list[str]:
    """The bands of the built-in grid that serves these."""
    return sorted({*COMMON_BANDS, *bands})


def builtin_name(bands: Iterable[str]) -> str:
    recipe = digest([builtin_bands(bands), (DATA / "calibration.toml").read_text("utf-8")])
    return f"{user_cache.BUILTIN_PREFIX}{VERSION}-{recipe[:8]}"


def ensure_builtin_grid(store: Store, bands: Sequence[str]) -> str:
    """The name of the built-in grid that serves these bands, which is stored on first use."""
    bands = builtin_bands(bands)
    name = builtin_name(bands)
    if not has_asset(store, "grids", name):
        _refuse_own_bands(store, bands)
        with locked(store.paths.lock(name)):
            if not has_asset(store, "grids", name):  # unless a rival stored it while we waited
                _obtain(store, bands, name)
    return name


def cached_builtin_grid(cache: Store, bands: Sequence[str]) -> Asset:
    """The same grid in the per-user cache, where a damaged one is built again."""
    bands = builtin_bands(bands)
    name = builtin_name(bands)
    folder = cache.paths.asset("grids", name)
    if not (grid := _intact(cache, name)):
        with locked(cache.paths.lock(name)):
            if not (grid := _intact(cache, name)):
                if folder.exists():
                    cache.remove(folder)
                grid = _build(cache, bands, name, f"once. It is kept in {cache.root.parent}")
                user_cache.note_use(cache, folder, is_new=True)
    user_cache.note_use(cache, folder)
    return grid


def _refuse_own_bands(store: Store, bands: list[str]) -> None:
    for band in sorted(set(bands) - known_bands().keys()):
        if grids := [grid.name for grid in list_assets(store, "grids") if band in grid.metadata["bands"]]:
            raise CatalogError(
                f"The built-in grid has no curve for {band}. "
                f"Name a grid that has it, as in {argument('overrides', {'grid': grids[0]})}."
            )


def _intact(store: Store, name: str) -> Asset | None:
    with suppress(Damaged):
        if has_asset(store, "grids", name):
            grid = open_asset(store, "grids", name)
            for file in grid.checksums:
                grid.intact_file(file)
            return grid
    return None


def _obtain(store: Store, bands: list[str], name: str) -> None:
    with suppress(OSError), user_cache.opened() as cache:  # its disk may be full, and the database's not
        if cache:
            original = cached_builtin_grid(cache, bands)
            with stage_asset(store, "grids", name) as staged:
                for file in original.checksums:
                    shutil.copyfile(original.folder / file, staged.folder / file)
                staged.publish(original.metadata, original.provenance)
                return
    _build(store, bands, name, "with no cache to keep it in")


def _build(store: Store, bands: list[str], name: str, remark: str) -> Asset:
    from catalogdb.fitter.field.precompile import start_compiling
    from catalogdb.models.field.build import build_field_grid
    from catalogdb.models.field.recipe import FieldRecipe
    from catalogdb.models.grid_report import describe

    print(f"Building the built-in grid, {remark}.", file=sys.stderr)
    start_compiling()
    grid = build_field_grid(store, FieldRecipe(bands=tuple(bands)), name).asset
    print(*describe(grid), sep="\n", file=sys.stderr)
    return grid
