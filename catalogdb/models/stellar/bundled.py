"""The tables that ship with the package, stored as differences between whole numbers of small steps."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from catalogdb.fitter.physics.alpha import AlphaTrend
from catalogdb.fitter.physics.atmospheres import Library
from catalogdb.fitter.physics.corrections import Calibration, SpectrumCorrection, TemperatureCorrection, Term
from catalogdb.fitter.physics.evolution import Evolution, Tracks
from catalogdb.fitter.physics.isochrone_table import IsochroneTable, ParsecIsochrones
from catalogdb.models.stellar import DATA

CALIBRATION = DATA / "calibration.toml"
TRACKS = ("mist",)
EVOLUTION = (*TRACKS, "parsec")
MIST_PULSING_AGB = "mist_agb"
LIBRARIES = ("phoenix", "kurucz")
LIGHTEST, COOLEST = "ultracool_tracks", "ultracool_spectra"  # they continue "mist" and "phoenix"
ALPHA_RESPONSE = "phoenix_alpha"  # stored as a library, whose "spectra" are ratios

STATE_STEPS = np.array([1e-8, 2e-5, 1e-4, 1e-4])  # dex; the ages of late phases differ in their seventh digit
ISOCHRONE_STEPS = np.array([1e-7, 1e-4, 5e-4, 2e-3])  # ln mass, then dex
SPECTRUM_STEP_DEX = 1e-3
FAINTEST_SHAPE = 1e-24


def _pack(steps: np.ndarray) -> np.ndarray:
    """Differences along the last two axes, as byte planes, which compress well."""
    values = np.rint(steps).astype("<i4")
    differences = np.diff(np.diff(values, axis=-1, prepend=np.int32(0)), axis=-2, prepend=np.int32(0))
    zigzag = (differences << 1) ^ (differences >> 31)
    return np.moveaxis(np.ascontiguousarray(zigzag[..., None]).view(np.uint8), -1, 0).copy()


def _unpack(planes: np.ndarray) -> np.ndarray:
    zigzag = np.ascontiguousarray(np.moveaxis(planes, 0, -1)).view("<u4")[..., 0]
    differences = (zigzag >> 1).view("<i4") ^ -(zigzag & 1).view("<i4")
    return differences.cumsum(axis=-1, dtype=np.int32).cumsum(axis=-2, dtype=np.int32)


def _path(name: str) -> Path:
    return DATA / f"{name}.npz"


def save_tracks(name: str, tracks: Tracks) -> None:
    steps = _pack(np.moveaxis(np.nan_to_num(tracks.states) / STATE_STEPS, -1, 0))
    np.savez_compressed(_path(name), feh=tracks.feh, mini=tracks.mini, eep=tracks.eep, steps=steps)


@cache
def load_tracks(name: str) -> Tracks:
    with np.load(_path(name)) as file:
        states = np.ascontiguousarray(np.moveaxis(_unpack(file["steps"]), 0, -1)) * STATE_STEPS
        states[states[..., 0] == 0] = np.nan
        return Tracks(file["feh"], file["mini"], file["eep"], states)


def save_isochrone_table(name: str, table: IsochroneTable) -> None:
    steps = _pack(np.moveaxis(table.states / ISOCHRONE_STEPS, -1, 0))
    np.savez_compressed(_path(name), feh=table.feh, loga=table.loga, steps=steps, phase=table.phase.astype(np.int8))


@cache
def load_isochrone_table(name: str) -> IsochroneTable:
    with np.load(_path(name)) as file:
        states = np.ascontiguousarray(np.moveaxis(_unpack(file["steps"]), 0, -1)) * ISOCHRONE_STEPS
        return IsochroneTable(file["feh"], file["loga"], states, file["phase"])


def load_evolution(name: str) -> Evolution:
    return load_tracks(name) if name in TRACKS else ParsecIsochrones(load_isochrone_table(name))


def save_library(library: Library, name: str) -> None:
    order = np.lexsort((library.logt, library.logg, library.feh))  # neighbours in temperature differ least
    labels = np.stack([library.feh, library.logt, library.logg], axis=1)
    steps = _pack(np.log10(library.shapes[order].clip(FAINTEST_SHAPE)) / SPECTRUM_STEP_DEX)
    np.savez_compressed(_path(name), wavelength=library.wavelength_aa, labels=labels, order=order, steps=steps)


@cache
def load_library(name: str) -> Library:
    with np.load(_path(name)) as file:
        steps = _unpack(file["steps"])[np.argsort(file["order"])].astype(np.float32)
        shapes = np.exp(steps * np.float32(SPECTRUM_STEP_DEX * np.log(10)))
        feh, logt, logg = file["labels"].T
        return Library(name, file["wavelength"], feh, logt, logg, shapes)


def load_curve(name: str) -> np.ndarray:
    """The wavelengths in Å, and then a band's response to photons or, for "Vega", its F_λ."""
    with np.load(_path("passbands")) as file:
        return file[name].astype(float)


def load_calibration() -> Calibration:
    """What scripts/calibrate_models.py measured."""
    tables = tomllib.loads(CALIBRATION.read_text("utf-8"))

    def arrays(table: dict[str, Any]) -> dict[str, Any]:
        return {key: np.array(value, float) if isinstance(value, list) else value for key, value in table.items()}

    temperature, spectrum = (
        [Term(**arrays(term)) for term in tables[name]["terms"]] for name in ("temperature", "spectrum")
    )
    return Calibration(
        AlphaTrend(**arrays(tables["alpha"])),
        TemperatureCorrection(temperature),
        SpectrumCorrection(np.array(tables["spectrum"]["wavelength_aa"], float), spectrum),
        tables["offsets"],
    )
