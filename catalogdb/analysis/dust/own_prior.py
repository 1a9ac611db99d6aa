"""Fits a catalog with the dust map that was built from it."""

from dataclasses import replace

from catalogdb.errors import CatalogError
from catalogdb.fitting.api import Execution, FitReport, fit
from catalogdb.fitting.plan import ConfigSource, make_plan
from catalogdb.models.dust.tiles import DustMap
from catalogdb.storage.configs import configs_of, list_configs
from catalogdb.storage.selection import Selection
from catalogdb.wording import argument, call

# The map's spread holds the scatter of these very stars about it, but not the offset that they all share. This is
# that of a colour whose zero point is wrong by 0.01 mag.
OWN_SCATTER_MAG = 0.03


def before_refit(selection: Selection, name: str) -> Selection:
    """With the fits that came before any with this map, so that a command which is repeated selects alike."""
    configs = configs_of(selection.release, list_configs(selection.store))
    earlier = [config for config in configs if config.settings.get("dust_map") != name]
    return selection if earlier == configs else replace(selection, config=earlier[-1] if earlier else None)


def refit(selection: Selection, config: ConfigSource, name: str, execution: Execution) -> FitReport:
    if not DustMap.open(selection.store, name).has_held_out:
        raise CatalogError(
            f"The dust map {name!r} cannot leave a star out of its own prior. Make one with {call('dust.build')}, "
            f"without {argument('order')} or a number of clouds, or use this one as a config's dust_map."
        )
    selection = before_refit(selection, name)
    if config is None and selection.config:
        config = selection.config.requested_settings
    overrides = {"dust_map": name, "dust_scatter_mag": OWN_SCATTER_MAG}
    return fit(make_plan(selection.store, selection.release, config, overrides, name), selection, execution)
