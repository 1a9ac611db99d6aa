"""The recipe of a field grid."""

import math
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from catalogdb.errors import suggest
from catalogdb.fitter.physics.extinction import CURVES, DEFAULT_CURVE
from catalogdb.models.stellar.axes import Axis, expand_axis
from catalogdb.models.stellar.ingredients import Ingredients, Physics
from catalogdb.models.stellar.ultracool import with_ultracool

# In steps of about 0.04, 0.01, 0.01, 0.01, 0.015 and 0.025 dex.
_MASS_RANGES = ((0.03, 0.07, 10), (0.07, 0.1, 17), (0.1, 0.4, 62), (0.4, 1.6, 62), (1.6, 5.0, 34), (5.0, 40.0, 38))
DEFAULT_MINI = expand_axis([mass for span in _MASS_RANGES for mass in np.geomspace(*span).tolist()])
DEFAULT_FEH = expand_axis(
    [
        {"start": -3.0, "stop": -1.5, "step": 0.25},
        {"start": -1.5, "stop": -0.7, "step": 0.16},
        {"start": -0.7, "stop": 0.5, "step": 0.1},
    ]
)


class FieldRecipe(Ingredients):
    """A recipe that sets only `bands` gives the built-in grid."""

    kind: Literal["field"] = Field(default="field", description='"field", or "resolved" for the other kind of recipe.')
    mini: Axis | None = Field(
        default=None,
        description="Initial masses. By default, 0.03 to 40 solar masses. On isochrones, only the range counts.",
    )
    feh: Axis | None = Field(
        default=None, description="[Fe/H]. By default, −3 to +0.5, or each that the isochrones have."
    )
    smf: Axis = Field(
        default=(0.0, 0.4, 0.6, 0.75, 0.87, 0.97),
        description="Mass ratios of unresolved binaries. Single stars, 0, are always included.",
    )
    eep: tuple[float, float] = Field(default=(1, 808), description="The first and last equivalent evolutionary point.")
    loga: tuple[float, float] = Field(
        default=(6.0, math.log10(13.8e9)), description="The least and greatest log age, in yr."
    )
    step_mag: float = Field(
        default=0.1,
        ge=0.005,
        le=2,
        description="The change in colour (about g − Ks) between models on a main-sequence track.",
    )
    step_gyr: float = Field(
        default=1.5, ge=0.05, le=20, description="The greatest change in age between models on a track."
    )
    dust_curve: str = Field(default=DEFAULT_CURVE, description=f"A curve of dust_extinction's: {', '.join(CURVES)}.")
    calibrated: bool | None = Field(
        default=None,
        description="Apply the α enhancement, corrections and offsets measured on real stars. "
        "By default, only with the tracks, atmospheres and dust curve that they were measured for.",
    )
    white_dwarfs: bool | None = Field(
        default=None,
        description="Add the remnants of stars of 0.8 to 8 solar masses, of every age and metallicity. "
        "By default, unless the recipe sets its own tracks, atmospheres, `mini`, `feh`, `eep` or `loga`.",
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.dust_curve not in CURVES:
            raise ValueError(f"dust_curve = {self.dust_curve!r} is unknown. {suggest(self.dust_curve, CURVES)}")
        if self.smf[0] < 0 or self.smf[-1] > 1 or len(self.smf) > 50:
            raise ValueError("smf takes up to 50 mass ratios from 0 to 1")
        for name, (low, high) in {"eep": self.eep, "loga": self.loga}.items():
            if low >= high:
                raise ValueError(f"{name} is [first, last], and the first must be the smaller")
        return self

    @property
    def is_calibrated(self) -> bool:
        return self._keeps("tracks", "atmospheres", "dust_curve") if self.calibrated is None else self.calibrated

    @property
    def has_white_dwarfs(self) -> bool:
        by_default = self._keeps("tracks", "atmospheres", "mini", "feh", "eep", "loga")
        return by_default if self.white_dwarfs is None else self.white_dwarfs

    @property
    def has_ultracool(self) -> bool:
        return self._keeps("tracks", "atmospheres")

    def load(self, folder: Path = Path()) -> Physics:
        physics = super().load(folder)
        return with_ultracool(physics) if self.has_ultracool else physics

    def _keeps(self, *defaults: str) -> bool:
        return all(getattr(self, name) == FieldRecipe.model_fields[name].default for name in defaults)
