"""Writes a stored map in the layout and unit of Bayestar19, which dustmaps opens with `BayestarQuery`."""

from pathlib import Path

import h5py
import numpy as np
from scipy.special import ndtri

from catalogdb.export.outputs import appearing_whole
from catalogdb.models.dust.tiles import AV_PER_BAYESTAR_UNIT, DustMap

N_SAMPLES = 5
NO_LIMIT = 99  # a distance modulus; dustmaps takes an infinite bound to mean that a pixel is never reliable
_PIXEL_INFO = np.dtype(
    [
        ("nside", "u4"),
        ("healpix_index", "u8"),
        ("converged", "u1"),
        ("DM_reliable_min", "f4"),
        ("DM_reliable_max", "f4"),
    ]
)


def write_bayestar(dust_map: DustMap, path: str | Path, overwrite: bool) -> None:
    """The samples lie at even ranks of a normal, and have the map's mean and spread exactly."""
    sigmas = ndtri((np.arange(N_SAMPLES) + 0.5) / N_SAMPLES)
    sigmas /= sigmas.std()
    n_pixels, n_nodes, start = dust_map.asset.metadata["n_pixels"], len(dust_map.distance_moduli), 0
    with appearing_whole(path, overwrite) as draft, h5py.File(draft, "w") as file:
        info = file.create_dataset("pixel_info", n_pixels, _PIXEL_INFO)
        info.attrs["DM_bin_edges"], file.attrs["av_per_unit"] = dust_map.distance_moduli, AV_PER_BAYESTAR_UNIT
        best, samples = (
            file.create_dataset(name, (n_pixels, *shape), "f4", chunks=(min(n_pixels, 256), *shape), compression=1)
            for name, shape in (("best_fit", (n_nodes,)), ("samples", (N_SAMPLES, n_nodes)))
        )
        for pixels in dust_map.tiles():
            rows, start = slice(start, start + len(pixels.index)), start + len(pixels.index)
            bounds = pixels.reliable_moduli.clip(-NO_LIMIT, NO_LIMIT).T
            info[rows] = np.rec.fromarrays([1 << pixels.order, pixels.index, pixels.converged, *bounds], _PIXEL_INFO)
            best[rows] = pixels.av_mean / AV_PER_BAYESTAR_UNIT
            samples[rows] = (pixels.av_mean[:, None] + sigmas[:, None] * pixels.av_std[:, None]) / AV_PER_BAYESTAR_UNIT
