"""The bundled calibration of XP spectra, and the models that it corrects."""

from dataclasses import asdict
from functools import cache

import numpy as np

from catalogdb.base.files import checksum, digest
from catalogdb.fitter.physics.atmospheres import Atmospheres
from catalogdb.fitter.xp.calibration import Calibration
from catalogdb.models.stellar import DATA, bundled
from catalogdb.models.stellar.calibrated import calibrated
from catalogdb.models.stellar.ingredients import Physics
from catalogdb.models.stellar.ultracool import with_ultracool

XP_CALIBRATION = DATA / "xp.npz"


@cache
def load_xp_calibration() -> Calibration:
    """What scripts/calibrate_xp.py measured."""
    with np.load(XP_CALIBRATION) as file:
        return Calibration(**{name: file[name].astype(float) for name in file.files})


def calibration_digest() -> str:
    """A hash that changes whenever the corrected spectra do."""
    return digest([checksum(XP_CALIBRATION), checksum(bundled.CALIBRATION)])


def save_xp_calibration(calibration: Calibration) -> None:
    halved = {"corrections", "ignorance"}  # good to 0.0002 mag
    arrays = {name: values.astype("f2" if name in halved else "f4") for name, values in asdict(calibration).items()}
    np.savez_compressed(XP_CALIBRATION, **arrays)


def builtin_physics() -> Physics:
    """The tracks and spectra of the built-in grid."""
    atmospheres = Atmospheres([*map(bundled.load_library, bundled.LIBRARIES)])
    physics = with_ultracool(Physics(bundled.load_tracks(*bundled.TRACKS), atmospheres, [], []))
    return calibrated(physics, bundled.load_calibration(), bundled.TRACKS)
