"""Compiles the two engines afresh, and counts the x86 arithmetic in each of their steps by its width in bits.

NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES= shows what a processor without AVX-512 gets.
"""

import os
import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

ARITHMETIC = re.compile(r"^\s*v?(?:add|sub|mul|div|sqrt|min|max|fn?m(?:add|sub)\d+)([ps])[sd]\s(.*)", re.MULTILINE)
STEP = re.compile(r"^_ZN9catalogdb(\w+?)B\d+v\d+[\w.]*:", re.MULTILINE)
BITS = {"zmm": "512", "ymm": "256", "xmm": "128"}
FEWEST_SHOWN = 30
RECIPES = {
    "field": 'bands = ["PS_g", "PS_r", "PS_i", "PS_z"]\nmini = [0.9, 1.0]\nfeh = [0.0]',
    "resolved": 'kind = "resolved"\nbands = ["PS_g", "PS_r", "PS_i", "PS_z"]\n'
    "distance = 1\nloga = 9\nz = 0.014\nav = [0, 1]\nrv = 3\nf_a = 1",
}


def count(assembly: str) -> Counter[str]:
    return Counter(
        "scalar" if kind == "s" else next(bits for register, bits in BITS.items() if register in operands)
        for kind, operands in ARITHMETIC.findall(assembly)
    )


def main(scratch: Path) -> None:
    os.environ["NUMBA_CACHE_DIR"] = str(scratch)  # cached code has no assembly to show
    import catalogdb
    from catalogdb.fitter.field.fit import _fit_each
    from catalogdb.fitter.resolved.fit import _fit

    db = catalogdb.init(scratch / "db")
    star = {"source_id": [1], "l": [90.0], "b": [30.0]}
    star |= {f"PS_{band}_{column}": [value] for band in "griz" for column, value in (("mag", 15), ("mag_err", 0.1))}
    for kind, recipe in RECIPES.items():
        (scratch / "recipe.toml").write_text(recipe)
        db.grids.build(scratch / "recipe.toml", kind)
        db.fit_table(star, {"grid": kind})
    kernels: list[Any] = [_fit_each, _fit]
    for kernel in kernels:
        _, *parts = STEP.split(kernel.inspect_asm(kernel.signatures[0]))
        for name, assembly in zip(parts[::2], parts[1::2], strict=True):
            if (found := count(assembly)).total() >= FEWEST_SHOWN:
                print(f"{re.sub(r'[0-9]+', '.', name):56}{dict(found)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
