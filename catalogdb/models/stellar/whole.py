"""Tracks and spectra that leave no living star out, as counts of a population's stars need."""

from dataclasses import replace

import numpy as np

from catalogdb.fitter.physics.atmospheres import Atmospheres, Library
from catalogdb.fitter.physics.evolution import Tracks
from catalogdb.models.stellar import bundled
from catalogdb.models.stellar.ingredients import Physics
from catalogdb.models.stellar.spectra import SECOND_RADIATION_CONSTANT

# Black bodies carry a library further only from where it already has the hottest or the coolest of ordinary stars.
HOT_K, HOTTEST_K = 45_000, 400_000
COOL_K, COOLEST_K = 2_500, 1_000
N_FURTHER = 16
# At [Fe/H] = −3, the source of the MIST tracks has none from 6.4 to 45 solar masses, and heavier ones end early.
HEAVIEST_POOREST = 6.3
FIRST_LOGA, LAST_LOGA = 4.999, 10.2  # at greater ages, some of the tracks have ended


def whole(physics: Physics) -> Physics:
    is_mist = physics.evolution is bundled.load_tracks("mist")
    evolution = _whole_mist() if is_mist else physics.evolution
    return replace(physics, evolution=evolution, atmospheres=_whole_atmospheres(physics.atmospheres))


def _whole_mist() -> Tracks:
    """MIST's tracks with the pulsing AGB added, and the two gaps in their source filled."""
    tracks = bundled.load_tracks("mist")
    states = tracks.states.copy()
    heavy = np.searchsorted(tracks.mini, HEAVIEST_POOREST)
    main_sequence = (tracks.eep >= 202) & (tracks.eep <= 454)
    states[0, heavy:] = states[1, heavy:] + (states[0, heavy - 1] - states[1, heavy - 1])[main_sequence].mean(axis=0)
    # The lightest tracks begin at up to 2.5 Myr. Until then, a star is held at its first point.
    states = np.concatenate([np.full_like(states[:, :, :1], np.nan), states], axis=2)
    start = np.isfinite(states[..., 0]).argmax(axis=2)[..., None, None]
    first = np.take_along_axis(states, start, axis=2)
    first[..., 0] = FIRST_LOGA
    states = np.where(np.arange(states.shape[2])[:, None] < start, first, states)
    pulsing = bundled.load_isochrone_table(bundled.MIST_PULSING_AGB)
    return Tracks(tracks.feh, tracks.mini, np.append(0, tracks.eep), states, pulsing, LAST_LOGA)


def _whole_atmospheres(atmospheres: Atmospheres) -> Atmospheres:
    """A star takes the nearest gravity that there is, however far. Wolf-Rayet stars and dying giants get spectra."""
    libraries = list(atmospheres.libraries)
    hottest = max(libraries, key=lambda library: library.logt.max())
    coolest = min(libraries, key=lambda library: library.logt.min())
    if np.log10(HOT_K) <= hottest.logt.max() < np.log10(HOTTEST_K):
        libraries.append(_carried(hottest, hottest.logt.max(), np.log10(HOTTEST_K)))
    if np.log10(COOLEST_K) < coolest.logt.min() <= np.log10(COOL_K):
        libraries.append(_carried(coolest, coolest.logt.min(), np.log10(COOLEST_K)))
    return Atmospheres(libraries, gravity_reach_dex=np.inf)


def _carried(library: Library, own_logt: float, last_logt: float) -> Library:
    """The spectra of one temperature, at their extreme gravities, times the ratios of black bodies at others."""
    own = np.flatnonzero(library.logt == own_logt)
    new_feh = np.diff(library.feh[own], prepend=-np.inf, append=np.inf) != 0
    own = own[new_feh[:-1] | new_feh[1:]]
    logt = np.linspace(own_logt, last_logt, N_FURTHER)
    x = SECOND_RADIATION_CONSTANT / np.outer(10**logt, library.wavelength_aa)
    log_shape = -x - np.log(-np.expm1(-x)) - 4 * np.log(10) * logt[:, None]
    shapes = library.shapes[own, None] * np.exp(log_shape - log_shape[0]).astype(np.float32)
    feh, logg = (np.repeat(label[own], N_FURTHER) for label in (library.feh, library.logg))
    order = np.lexsort((logg, logt := np.tile(logt, len(own)), feh))
    shapes = shapes.reshape(len(order), -1)[order]
    return Library(library.name, library.wavelength_aa, feh[order], logt[order], logg[order], shapes)
