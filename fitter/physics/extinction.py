"""Extinction curves, A(λ) / A_V, from the dust_extinction package."""

from collections.abc import Callable
from typing import Any

import numpy as np

Curve = Callable[[np.ndarray], np.ndarray]  # wavelengths in Å -> A(λ) / A_V

DEFAULT_CURVE = "F04"
CURVES = ("F04", "F99", "F19", "G23", "CCM89", "O94", "M14")
MAGELLANIC_CURVES = {"SMC": "G03_SMCBar", "LMC": "G03_LMCAvg", "LMC2": "G03_LMC2"}  # of Gordon et al. (2003)
SMC_RV = 2.74


def _family(name: str) -> Any:
    from dust_extinction import parameter_averages  # slow, for astropy's modelling

    return getattr(parameter_averages, name)


def rv_range(name: str) -> tuple[float, float]:
    low, high = _family(name).Rv_range
    return float(low), float(high)


def _extended(model: Any, rv: float) -> Curve:
    """A model that continues past its own wavelengths with the shape of G23, which spans 912 Å to 32 µm."""
    from astropy.units import micron

    widest = _family("G23")(Rv=np.clip(rv, *rv_range("G23")))

    def evaluate(of: Any, wavenumber: np.ndarray) -> np.ndarray:
        return of(wavenumber.clip(of.x_range[0] * (1 + 1e-9), of.x_range[1] * (1 - 1e-9)) / micron)

    def curve(wavelength_aa: np.ndarray) -> np.ndarray:
        wavenumber = 1e4 / wavelength_aa
        edge = wavenumber.clip(*model.x_range)
        extinction, beyond = evaluate(model, edge), edge != wavenumber
        if beyond.any():
            extinction[beyond] *= evaluate(widest, wavenumber[beyond]) / evaluate(widest, edge[beyond])
        return extinction

    return curve


def milky_way_curve(name: str, rv: float) -> Curve:
    """One of the `CURVES`, at an R_V within its `rv_range`."""
    return _extended(_family(name)(Rv=rv), rv)


def mixture_curve(rv_a: float, f_a: float) -> Curve:
    """The BEAST's mix of Fitzpatrick (1999) dust of R_V = `rv_a` with the SMC bar's (Gordon et al. 2016)."""
    return _extended(_family("G16")(RvA=rv_a, fA=f_a), 1 / (f_a / rv_a + (1 - f_a) / SMC_RV))


def _average(name: str) -> Any:
    from dust_extinction import averages

    return getattr(averages, MAGELLANIC_CURVES[name])()


def magellanic_rv(name: str) -> float:
    return float(_average(name).Rv)


def magellanic_curve(name: str) -> Curve:
    """One of the `MAGELLANIC_CURVES`, each of which has its own R_V."""
    return _extended(_average(name), magellanic_rv(name))
