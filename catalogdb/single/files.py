"""The files that `catalogdb star` writes."""

from collections.abc import Mapping
from pathlib import Path

from catalogdb.errors import CatalogError
from catalogdb.export.outputs import appearing_whole, check_target
from catalogdb.plots.files import check_picture_path, save
from catalogdb.single.result import StarFit
from catalogdb.wording import either

FIGURES = ("sed", "corner", "posteriors")
TABLES = ("table", "draws")


def check_outputs(outputs: Mapping[str, Path], overwrite: bool) -> None:
    """Refuse any bad name before the first file is written."""
    if len({path.resolve() for path in outputs.values()}) < len(outputs):
        raise CatalogError("Two outputs have the same name. Give each its own.")
    for kind, path in outputs.items():
        (check_picture_path if kind in FIGURES else check_target)(path, overwrite)
        if kind in TABLES:
            from catalogdb.export.latex import write_latex
            from catalogdb.export.tables import writer_for

            if writer_for(path) is write_latex:
                shorter = either("`fit.latex()`", "--latex")
                raise CatalogError(f"LaTeX cannot hold all of the {kind}. Choose another format, or use {shorter}.")


def write_output(fit: StarFit, kind: str, path: Path, overwrite: bool) -> None:
    """`kind` is a method of the fit, or "bibtex"."""
    if kind in FIGURES:
        save(getattr(fit, kind)(), path, overwrite)
    elif kind in TABLES:
        from catalogdb.export.tables import write_table

        write_table(getattr(fit, kind)("arrow"), path, overwrite=overwrite, provenance=fit.provenance)
    else:
        with appearing_whole(path, overwrite) as draft:
            draft.write_text(f"{fit.cite().bibtex() if kind == 'bibtex' else _latex_row(fit)}\n", "utf-8")


def _latex_row(fit: StarFit) -> str:
    *headings, row = fit.latex(header=True).splitlines()
    return "".join(f"% {line}\n" for line in headings) + row
