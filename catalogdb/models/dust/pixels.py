"""A block of a dust map's pixels, and the table that stores it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from catalogdb.base.arrow import nullable
from catalogdb.base.healpix import finest_range

TILE_SCHEMA = pa.schema(
    [
        ("healpix_order", pa.int8()),
        ("healpix_index", pa.int64()),
        ("converged", pa.bool_()),
        ("reliable_modulus_min", pa.float32()),
        ("reliable_modulus_max", pa.float32()),
        ("av_mean", pa.list_(pa.float32())),
        ("av_std", pa.list_(pa.float32())),
    ]
)
# A built map also has each pixel as its neighbours alone predict it. Fits take that, so no star is its own prior.
PROFILES, HELD_OUT = ("av_mean", "av_std"), ("held_out_av_mean", "held_out_av_std")
HELD_OUT_SCHEMA = pa.schema([*TILE_SCHEMA, *((name, pa.list_(pa.float32())) for name in HELD_OUT)])


@dataclass(frozen=True)
class Pixels:
    """Nested Galactic HEALPix pixels, each with its cumulative extinction in mag. What is unknown is NaN."""

    order: np.ndarray
    index: np.ndarray
    converged: np.ndarray
    reliable_moduli: np.ndarray  # (pixel, 2); an infinite bound is no limit
    av_mean: np.ndarray  # (pixel, node)
    av_std: np.ndarray
    held_out: Sequence[np.ndarray] = ()  # the mean and spread, if any

    @classmethod
    def from_table(cls, table: pa.Table, profiles: tuple[str, str] = PROFILES) -> "Pixels":
        def floats(name: str) -> np.ndarray:
            values = table[name].combine_chunks()
            values = values.flatten() if pa.types.is_list(values.type) else values
            return values.to_numpy(zero_copy_only=False).astype(np.float32).reshape(len(table), -1)

        order, index = (table[name].to_numpy().astype(np.int64) for name in ("healpix_order", "healpix_index"))
        reliable = np.hstack([floats("reliable_modulus_min"), floats("reliable_modulus_max")])
        return cls(order, index, floats("converged")[:, 0] != 0, reliable, floats(profiles[0]), floats(profiles[1]))

    @property
    def ranges(self) -> tuple[np.ndarray, np.ndarray]:
        return finest_range(self.order.astype(np.int64), self.index)

    def to_table(self) -> pa.Table:
        """The pixels in the order of their place on the HEALPix curve."""
        columns = [self.order, self.index, self.converged, *map(nullable, self.reliable_moduli.T.astype(np.float32))]
        columns += map(_profiles, (self.av_mean, self.av_std, *self.held_out))
        table = pa.table(columns, schema=HELD_OUT_SCHEMA if self.held_out else TILE_SCHEMA)
        return table.take(np.argsort(self.ranges[0]))


def _profiles(values: np.ndarray) -> pa.Array:
    starts = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
    return pa.ListArray.from_arrays(starts, nullable(values.astype(np.float32).ravel(), np.isfinite(values).ravel()))
