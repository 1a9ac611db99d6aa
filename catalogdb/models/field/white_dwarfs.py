"""The families of white dwarfs in a field grid."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from catalogdb.fitter.constants import CELL_AXES, CELL_LABELS
from catalogdb.fitter.physics.evolution import Tracks
from catalogdb.fitter.physics.forward import Accuracy, ForwardModel
from catalogdb.fitter.physics.passband import Passband
from catalogdb.fitter.physics.photometry import library_fluxes
from catalogdb.fitter.physics.white_dwarfs import CHANNELS, Family, Remnants, on_library
from catalogdb.fitter.reddening import PART_COEFFICIENTS
from catalogdb.models.stellar.white_dwarfs import atmospheres_of, cooling_of


@dataclass(frozen=True)
class Members:
    """One family's models, as a `FieldGridWriter` takes them."""

    labels: dict[str, np.ndarray]
    coefficients: np.ndarray
    slopes: np.ndarray
    accuracy: Accuracy


def white_dwarfs(
    tracks: Tracks, forward: ForwardModel, passbands: Sequence[Passband], offsets: Mapping[str, float]
) -> Iterator[Members]:
    """`tracks` give the progenitors' lifetimes, and `offsets` are the grid's factors on observed fluxes.

    Those were measured on cool stars, and mostly mend their models. The surveys' zero points rest on white dwarfs, so
    these take the same factors, which then cancel.
    """
    shifts = -2.5 * np.log10([offsets.get(passband.name, 1) for passband in passbands])
    for family, channel in CHANNELS.items():
        members = _members(family, Remnants(channel, cooling_of(family), tracks), forward, passbands)
        members.coefficients[:, ::PART_COEFFICIENTS] += shifts[:, None, None]
        yield members


def _members(family: Family, remnants: Remnants, forward: ForwardModel, passbands: Sequence[Passband]) -> Members:
    atmospheres = atmospheres_of(family)
    clear = library_fluxes(atmospheres, passbands)[:, 0]

    def values(places: np.ndarray) -> np.ndarray:
        stars = remnants.at(places)[0]
        labels = [10 ** (stars["loga"] - 9) if name == "age_gyr" else stars[name] for name in CELL_LABELS]
        return np.column_stack([*labels, -2.5 * np.log10(atmospheres.mix(on_library(stars, atmospheres))(clear))])

    centres, widths, weights = remnants.cells()
    halves = (widths * axis / 2 for axis in np.eye(CELL_AXES))
    slopes = np.stack([values(centres + half) - values(centres - half) for half in halves], axis=-1, dtype=np.float32)
    stars, cooling_gyr = remnants.at(centres)
    labels = {name: stars[name].copy() for name in ("mini", "feh")} | {"smf": np.zeros(len(stars))}
    labels |= {name: stars[name].astype(np.float32) for name in ("loga", "logt", "logg", "logl", "eep")}
    labels |= {"agewt": weights.astype(np.float32), "phase": stars["phase"].astype(np.int8)}
    labels |= {"family": np.full(len(stars), family, np.int8), "cooling_gyr": cooling_gyr.astype(np.float32)}
    coefficients, accuracy = forward.of(atmospheres).coefficients(atmospheres.mix(on_library(stars, atmospheres)))
    return Members(labels, coefficients, slopes, accuracy)
