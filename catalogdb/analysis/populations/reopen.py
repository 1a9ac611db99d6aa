"""The stars and the settings behind a stored fit, for what is made from it later."""

from catalogdb.analysis.populations.request import Request
from catalogdb.analysis.populations.stored import StoredPopulation
from catalogdb.errors import CatalogError
from catalogdb.regions import Region
from catalogdb.sql import literal
from catalogdb.storage.selection import Selection


def stars_of(stored: StoredPopulation, region: Region | None = None, where: str | None = None) -> Selection:
    """Those that it was fitted to, or some of them."""
    facts = stored.asset.provenance
    selection = Selection.of(stored.asset.store, facts["release"], None, region, where)
    if selection.release.created_at != facts["release_created_at"]:
        raise _replaced(stored, f"release {facts['release']!r}")
    members = f"SELECT source_id::VARCHAR FROM population_stars WHERE name = {literal(stored.name)}"
    return selection.where(f"source_id::VARCHAR IN ({members})")


def request_of(stored: StoredPopulation, selection: Selection) -> Request:
    """Its settings, with the window that it used."""
    facts = stored.asset.provenance
    request = Request.of(selection, facts["settings"], None, stored.is_single)
    for setting, content_hash in request.content_hashes.items():
        if content_hash != facts["content_hashes"].get(setting):
            raise _replaced(stored, f"{setting.replace('_', ' ')} {facts['settings'][setting]!r}")
    return request


def _replaced(stored: StoredPopulation, what: str) -> CatalogError:
    return CatalogError(f"The {what} has been replaced since the population {stored.name!r} was fitted. Fit it again.")
