"""`db.grids`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, overload

from catalogdb.api.stored import StoredGrid
from catalogdb.base.display import ReadableList
from catalogdb.base.text import user_path
from catalogdb.errors import CatalogError
from catalogdb.storage.assets import list_assets, open_asset, stage_asset
from catalogdb.storage.store import Store
from catalogdb.wording import argument, call

if TYPE_CHECKING:
    from catalogdb.models.grid_size import GridSize


class Grids:
    """A database's grids of stellar models. A grid prints as its report, whose facts are in its `metadata`."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def import_file(self, path: str | Path, name: str, vega: str | Path | None = None) -> StoredGrid:
        """Import a grid that brutus or the BEAST made.

        :param path: A brutus grid (.h5) or a BEAST SED grid (.hd5).
        :param name: What a config's `grid` will call it.
        :param vega: For a BEAST grid, the `vega.hd5` that it was made with.
        """
        from catalogdb.models.field.brutus import import_brutus_grid
        from catalogdb.models.stellar.files import open_hdf5

        path = user_path(path)
        with open_hdf5(path) as file:
            if "mag_coeffs" in file:
                if vega is not None:
                    raise CatalogError(f"{path} is a brutus grid, whose magnitudes need no Vega file. Leave it out.")
                with stage_asset(self._store, "grids", name) as staged:
                    return StoredGrid(**vars(import_brutus_grid(staged, file).asset))
            if "seds" not in file:
                raise CatalogError(
                    f"{path} is neither a brutus grid, which has `mag_coeffs`, nor a BEAST SED grid, which has `seds`."
                )
        from catalogdb.models.resolved.beast_grid import import_beast_grid

        import_beast_grid(self._store, path, name, None if vega is None else user_path(vega))
        return self.get(name)

    @overload
    def build(self, recipe: str | Path, name: str, dry_run: Literal[False] = False) -> StoredGrid: ...
    @overload
    def build(self, recipe: str | Path, name: str | None = None, *, dry_run: Literal[True]) -> "GridSize": ...
    @overload
    def build(self, recipe: str | Path, name: str | None, dry_run: bool) -> "StoredGrid | GridSize": ...

    def build(self, recipe: str | Path, name: str | None = None, dry_run: bool = False) -> "StoredGrid | GridSize":
        """Build a grid from tracks, atmospheres, a dust curve and passbands.

        :param recipe: The path of a TOML recipe.
        :param name: What a config's `grid` will call it. A dry run needs none.
        :param dry_run: Count the models and report the memory that they need, but store nothing.
        """
        from catalogdb.base.validation import load_model, read_toml
        from catalogdb.models.field.build import build_field_grid
        from catalogdb.models.field.recipe import FieldRecipe
        from catalogdb.models.grid_size import field_size, resolved_size
        from catalogdb.models.resolved.build import build_resolved_grid

        path = user_path(recipe)
        is_resolved = read_toml(path).get("kind") == "resolved"
        if dry_run:
            return resolved_size(path) if is_resolved else field_size(path)
        if name is None:
            raise CatalogError(f"Give the grid a name with {argument('name')}, or add {argument('dry_run', True)}.")
        if is_resolved:
            build_resolved_grid(self._store, path, name)
        else:
            build_field_grid(self._store, load_model(FieldRecipe, path).anchored(path.parent), name)
        return self.get(name)

    def builtin(self, bands: Sequence[str]) -> StoredGrid:
        """The built-in grid that has some bands, which is stored on first use.

        :param bands: The bands' names.
        """
        from catalogdb.models.field.builtin import ensure_builtin_grid

        return self.get(ensure_builtin_grid(self._store, bands))

    def get(self, name: str) -> StoredGrid:
        """A stored grid.

        :param name: Its name.
        """
        return StoredGrid(**vars(open_asset(self._store, "grids", name)))

    def list(self) -> Sequence[StoredGrid]:
        """Every stored grid."""
        grids = (StoredGrid(**vars(asset)) for asset in list_assets(self._store, "grids"))
        return ReadableList(grids, f"There are no grids yet. {call('fit')} builds the built-in one when it needs it.")
