"""The dust of a resolved grid: the curve of its own screens, and the Milky Way's screen in front of them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator

from catalogdb.errors import suggest
from catalogdb.fitter.physics import extinction
from catalogdb.fitter.physics.atmospheres import Atmospheres
from catalogdb.fitter.resolved import priors

MIXTURE = "mixture"
FOREGROUND_CURVE = "F99"  # the curve of Schlafly & Finkbeiner's (2011) foreground extinctions
_CURVES = (MIXTURE, *extinction.CURVES, *extinction.MAGELLANIC_CURVES)


class DustLaw(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    dust_curve: str = Field(
        MIXTURE,
        description=f'"{MIXTURE}", of Milky Way and SMC dust by `rv` and `f_a`; a Milky Way curve, by `rv` '
        f"({', '.join(extinction.CURVES)}); or a fixed one ({', '.join(extinction.MAGELLANIC_CURVES)}).",
    )
    foreground_av: float = Field(
        0.0, ge=0, le=100, description="A_V of Milky Way dust in front of every model. Fitted A_V do not include it."
    )
    foreground_rv: float = Field(3.1, ge=2, le=6, description=f"R_V of that dust, whose curve is {FOREGROUND_CURVE}.")

    @field_validator("dust_curve")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in _CURVES:
            raise ValueError(f"{name!r} is unknown. {suggest(name, _CURVES)}")
        return name

    @classmethod
    def of_provenance(cls, provenance: Mapping[str, Any]) -> Self:
        """An imported grid has the BEAST's mixture."""
        return cls(**{key: value for key, value in provenance.get("recipe", {}).items() if key in cls.model_fields})

    def mixtures(self, rv: np.ndarray, f_a: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The R_V, f_A and prior weight of each of the curve's shapes on these axes."""
        if self.dust_curve in extinction.MAGELLANIC_CURVES:
            return np.array([extinction.magellanic_rv(self.dust_curve)]), np.zeros(1), np.ones(1)
        return priors.dust_mixtures(rv, f_a)

    def curve(self, rv: float, f_a: float) -> extinction.Curve:
        if self.dust_curve in extinction.MAGELLANIC_CURVES:
            return extinction.magellanic_curve(self.dust_curve)
        if self.dust_curve != MIXTURE:
            return extinction.milky_way_curve(self.dust_curve, np.clip(rv, *extinction.rv_range(self.dust_curve)))
        rv_a = np.nan_to_num(priors.milky_way_rv(np.array(rv), np.array(f_a)))
        return extinction.mixture_curve(float(rv_a.clip(*priors.RV_A_RANGE)), f_a)

    def foreground(self, wavelength_aa: np.ndarray) -> np.ndarray:
        """The share of the light that the foreground lets through."""
        curve = extinction.milky_way_curve(FOREGROUND_CURVE, self.foreground_rv)
        return 10 ** (-0.4 * self.foreground_av * curve(wavelength_aa))

    def behind_foreground(self, atmospheres: Atmospheres) -> Atmospheres:
        dimmed = [replace(one, shapes=one.shapes * self.foreground(one.wavelength_aa)) for one in atmospheres.libraries]
        return replace(atmospheres, libraries=dimmed)
