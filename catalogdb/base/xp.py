"""The native columns of a Gaia XP spectrum."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

XP_COLUMNS = XP_FLUX, XP_ERROR = "xp_flux", "xp_flux_err"
XP_UNIT = "W m-2 nm-1"
# Gaia's broad bands hold the light that a star's spectrum does, so a fit takes one or the other.
SAME_PHOTONS = ("Gaia_G_DR3", "Gaia_BP_DR3", "Gaia_RP_DR3", "Gaia_G_MAW", "Gaia_BP_MAWb", "Gaia_BP_MAWf", "Gaia_RP_MAW")


def samples(lists: pa.Array | pa.ChunkedArray, size: int) -> np.ndarray:
    """(row, sample) from a column of lists of that size, with NaN for a NULL list or sample."""
    flat = np.asarray(pc.list_flatten(lists).to_numpy(zero_copy_only=False))
    if not lists.null_count:
        return flat.reshape(len(lists), size)
    values = np.full((len(lists), size), np.nan, np.result_type(flat, np.float32))
    values[lists.is_valid().to_numpy(zero_copy_only=False)] = flat.reshape(-1, size)
    return values
