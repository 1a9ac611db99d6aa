"""`Database.simulate`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from catalogdb.base.validation import load_model
from catalogdb.errors import CatalogError
from catalogdb.fitting.plan import resolve_settings
from catalogdb.ingest.api import ingest
from catalogdb.models.field.builtin import builtin_name
from catalogdb.settings.field import FieldSettings
from catalogdb.settings.resolved import ResolvedSettings
from catalogdb.simulate.field import simulate_field
from catalogdb.simulate.survey import Survey
from catalogdb.storage.releases import Release, open_release
from catalogdb.storage.store import Store

MOST_STARS = 5_000_000
USUAL_BANDS = ("PS_g", "PS_r", "PS_i", "PS_z", "PS_y", "2MASS_J", "2MASS_H", "2MASS_Ks")


def simulate(
    store: Store, release: str, n_stars: int, config: str | Path | Mapping[str, Any] | None = None, **options: Any
) -> Release:
    """Draw stars from the priors of a config, observe them, and ingest them. Their truth goes in the view `truth`.

    `options` are the fields of `Survey`. Resolved populations take only `seed`, `brighter_than` and `noise`.
    """
    if not 0 < n_stars <= MOST_STARS:
        raise CatalogError(f"A simulation takes from 1 to {MOST_STARS:,} stars, not {n_stars:,}.")
    survey = load_model(Survey, options)
    settings = resolve_settings(store, config, survey.bands or USUAL_BANDS)
    if isinstance(settings, FieldSettings):
        if "noise" in survey.model_fields_set:
            raise CatalogError("Field stars are observed with Gaussian errors, so leave out noise.")
        if not survey.bands and settings.grid == builtin_name(USUAL_BANDS):
            survey = survey.model_copy(update={"bands": USUAL_BANDS})
        catalog, truth = simulate_field(store, settings, survey, n_stars)
        ingest(store, catalog, release, truth=truth)
        return open_release(store, release)

    from catalogdb.simulate.resolved import simulate_resolved

    if unused := sorted(survey.model_fields_set - {"seed", "brighter_than", "noise"}):
        raise CatalogError(f"Resolved stars are observed through their noise model, so leave out {', '.join(unused)}.")
    return simulate_resolved(store, release, n_stars, cast(ResolvedSettings, settings), survey)
