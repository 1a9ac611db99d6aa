"""The built-in tracks and spectra, continued to the coolest stars and to young brown dwarfs."""

from dataclasses import replace

import numpy as np

from catalogdb.fitter.physics.atmospheres import Atmospheres
from catalogdb.models.stellar import bundled
from catalogdb.models.stellar.ingredients import Physics


def with_ultracool(physics: Physics) -> Physics:
    """The ultracool spectra come first, and so take PHOENIX's place for the dwarfs that both have."""
    lighter, mist = bundled.load_tracks(bundled.LIGHTEST), bundled.load_tracks("mist")
    tracks = replace(mist, mini=np.append(lighter.mini, mist.mini), states=np.hstack([lighter.states, mist.states]))
    libraries = [bundled.load_library(bundled.COOLEST), *physics.atmospheres.libraries]
    return replace(physics, evolution=tracks, atmospheres=Atmospheres(libraries))
