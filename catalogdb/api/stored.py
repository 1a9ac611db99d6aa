"""The stored grids and noise models that the API returns: assets that can describe themselves."""

from collections.abc import Iterator

from catalogdb.models import grid_report
from catalogdb.storage.assets import Asset


class StoredGrid(Asset):
    def _parts(self) -> Iterator[str]:
        return grid_report.describe(self)


class StoredNoise(Asset):
    def _parts(self) -> Iterator[str]:
        facts = self.metadata
        covariance = "full covariance" if facts["is_correlated"] else "independent bands"
        yield f"Noise model {self.name!r}: {covariance}, in {', '.join(facts['bands'])}."
        if edges := facts["density_edges"]:
            yield f"Its bins of source density meet at {', '.join(f'{edge:g}' for edge in edges)}."
            yield f"Its files, in the order given: {', '.join(self.provenance['files'])}."
        if cuts := self.provenance.get("cuts"):
            yield f"Quality cuts: {cuts}"
        if "n_tests" in facts:
            yield (
                f"{facts['n_tests']:,} tests gave {facts['n_recovered']:,} recovered fluxes. "
                f"Chance matches left out: {facts['n_chance_matches']:,}."
            )
        else:
            yield f"It has a row for each of the {facts['n_models']:,} models of the grid {self.provenance['grid']!r}."
