"""What a resolved grid of some size asks of the machine."""

import os

from catalogdb.errors import CatalogError
from catalogdb.models.resolved.grid import MAX_MODELS


def fit_bytes(n_models: int, n_bands: int) -> int:
    """The first fit holds about two numbers for each band of each model, and eight more, while it makes the tree."""
    return 4 * (2 * n_bands + 8) * n_models


def excess(n_models: int, n_bands: int) -> str:
    """Why a grid is too large, and the remedy. Empty if it is not."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if fit_bytes(n_models, n_bands) <= memory and n_models <= MAX_MODELS:
        return ""
    return (
        f"This machine has {memory / 1e9:.0f} GB, and no grid may exceed {MAX_MODELS:,} models. "
        "Use longer steps or fewer distances, or leave out faint stars with `faintest_mag`."
    )


def check_size(n_models: int, n_bands: int) -> None:
    if why := excess(n_models, n_bands):
        raise CatalogError(
            f"This recipe makes at least {n_models:,} models, and fitting them would need over "
            f"{fit_bytes(n_models, n_bands) / 1e9:,.0f} GB of memory. {why}"
        )
