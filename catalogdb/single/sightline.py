"""What is assumed of a star that has no position. docs/star-inputs.md measures what that costs."""

from collections.abc import Mapping
from typing import Any

from catalogdb.errors import CatalogError
from catalogdb.settings.field import FieldSettings
from catalogdb.single.observed import Observed

TYPICAL_L_DEG, TYPICAL_B_DEG = 90.0, 30.0  # half of the sky is nearer to the plane, and half to the Galactic centre
NEAR_KPC = 0.1  # within the Local Bubble, every direction has about the same stars, and hardly any dust


def assume_sightline(observed: Observed, settings: FieldSettings) -> tuple[Observed, Mapping[str, Any]]:
    """The star on a typical sightline with a note that says so, and any settings to change."""
    for name in ("dust_map", "reddening_map", "use_proper_motions"):
        if getattr(settings, name):
            raise CatalogError(f"{name} needs the star's position. Give ra and dec.")
    note = f"No position was given, so the priors are those toward l = {TYPICAL_L_DEG:g}°, b = {TYPICAL_B_DEG:g}°"
    changes = {}
    if _is_near(observed, settings):
        note += f". Within {1000 * NEAR_KPC:g} pc, the direction hardly matters."
    elif settings.has_galactic_dust and settings.dust_prior is None:
        changes["dust_prior"] = "uniform"
        note += (
            f", except that any A_V is allowed, since the star may lie beyond {1000 * NEAR_KPC:g} pc. "
            "That widens the errors, and favours more dust and a hotter star. Give ra and dec before you publish."
        )
    else:
        note += f". Beyond {1000 * NEAR_KPC:g} pc they depend on the direction, so give ra and dec before you publish."
    return observed.toward(TYPICAL_L_DEG, TYPICAL_B_DEG) | Observed(notes=(note,)), changes


def _is_near(observed: Observed, settings: FieldSettings) -> bool:
    if settings.use_parallax and "parallax" in observed.values:
        return observed.values["parallax"] - 2 * observed.values["parallax_error"] > 1 / NEAR_KPC
    return (settings.known_distance_kpc or settings.distance_range_kpc[1]) <= NEAR_KPC
