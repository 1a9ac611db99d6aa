"""The axes of a recipe: numbers, ranges, or lists of either."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

MOST_VALUES = 2000
ON_STOP = 1e-3  # of a step, so that a rounded step such as 0.33334 still reaches `stop`


class Steps(BaseModel):
    """From `start` in steps of `step`, or of `step_dex` in the logarithm, as far as `stop` and no further."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    start: float
    stop: float
    step: float | None = Field(default=None, gt=0)
    step_dex: float | None = Field(default=None, gt=0)

    def values(self) -> list[float]:
        if (self.step is None) == (self.step_dex is None) or self.stop < self.start:
            raise ValueError("give `start`, a `stop` that is no smaller, and either `step` or `step_dex`")
        if self.step_dex and self.start <= 0:
            raise ValueError("`step_dex` needs a `start` above 0")
        intervals = (
            (self.stop - self.start) / self.step
            if self.step
            else math.log10(self.stop / self.start) / (self.step_dex or 1)
        )
        if intervals > MOST_VALUES:
            raise ValueError(f"that is {intervals:,.0f} steps, and the most is {MOST_VALUES:,}")
        counts = np.arange(math.floor(intervals + ON_STOP) + 1)
        values = self.start + self.step * counts if self.step else self.start * 10 ** ((self.step_dex or 0) * counts)
        return values.clip(max=self.stop).tolist()


def expand_axis(given: Any) -> list[float]:
    """A number, a table of steps, or a list of either."""
    values = []
    for part in given if isinstance(given, list | tuple) else [given]:
        if isinstance(part, dict):
            if not {"start", "stop"} <= part.keys() <= Steps.model_fields.keys():
                raise ValueError("a range has `start`, `stop`, and either `step` or `step_dex`")
            values += Steps(**part).values()
        elif isinstance(part, int | float):
            values.append(part)
        else:
            raise ValueError("give numbers, or ranges such as { start = 0.5, stop = 2, step = 0.025 }")
    return sorted({round(value, 6 if abs(value) >= 0.1 else 9) + 0.0 for value in values})


Axis = Annotated[tuple[float, ...], BeforeValidator(expand_axis), Field(min_length=1, max_length=MOST_VALUES)]
