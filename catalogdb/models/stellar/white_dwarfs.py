"""The bundled spectra and cooling tracks of white dwarfs."""

from dataclasses import asdict

import numpy as np

from catalogdb.fitter.physics.atmospheres import Atmospheres
from catalogdb.fitter.physics.white_dwarfs import Cooling, Family
from catalogdb.models.stellar import DATA
from catalogdb.models.stellar.bundled import load_library

HYDROGEN, HELIUM = "white_dwarf_hydrogen", "white_dwarf_helium"  # also the names of their libraries
_NAMES = {Family.HYDROGEN: HYDROGEN, Family.HELIUM: HELIUM, Family.STRIPPED: HYDROGEN}


def save_cooling(cooling: Cooling, name: str) -> None:
    np.savez_compressed(DATA / f"{name}_cooling.npz", **{key: own.astype("f4") for key, own in asdict(cooling).items()})


def atmospheres_of(family: Family) -> Atmospheres:
    return Atmospheres([load_library(_NAMES[family])])


def cooling_of(family: Family) -> Cooling:
    with np.load(DATA / f"{_NAMES[family]}_cooling.npz") as file:
        return Cooling(**{key: file[key].astype(float) for key in file.files})
