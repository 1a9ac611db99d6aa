"""A recipe's tracks and spectra, as the calibration on real stars changes them."""

from collections.abc import Sequence
from dataclasses import replace

from catalogdb.fitter.physics.atmospheres import Atmospheres
from catalogdb.fitter.physics.corrections import Calibration
from catalogdb.fitter.physics.evolution import Tracks
from catalogdb.models.stellar import bundled
from catalogdb.models.stellar.ingredients import Physics


def calibrated(physics: Physics, calibration: Calibration, track_names: Sequence[str]) -> Physics:
    """Everything but the shifts of Teff, which apply to each star once it is drawn from the tracks.

    Only the built-in tracks are known to be scaled-solar. Any others keep their composition, and so do their spectra.
    """
    evolution, libraries = physics.evolution, physics.atmospheres.libraries
    if isinstance(evolution, Tracks) and tuple(track_names) == bundled.TRACKS:
        evolution = calibration.alpha.tracks(evolution)
        *cool, response = map(bundled.load_library, ("phoenix", bundled.COOLEST, bundled.ALPHA_RESPONSE))
        libraries = [calibration.alpha.spectra(one, response) if one in cool else one for one in libraries]
    return replace(physics, evolution=evolution, atmospheres=Atmospheres([*map(calibration.spectrum, libraries)]))
