"""A fitter that takes no time, to test what surrounds the real one. Its draws depend on the stars and the seed."""

from dataclasses import dataclass, field

import numpy as np

from catalogdb.analysis.populations.result import PopulationFit, TooFewStars
from catalogdb.analysis.populations.tables import QUANTITIES

FEWEST_STARS, N_DRAWS, LOGA_EDGES = 5, 40, np.array([7.0, 8.0, 9.0, 10.0])


@dataclass
class QuickFitter:
    """`av` is near the stars' mean `source_id`, and `mass_formed` is their number."""

    options: object = None
    single: bool = False
    before: object = None  # called with the stars of each fit
    calls: list = field(default_factory=list)

    def fit(self, stars, seed):
        self.calls.append(len(stars))
        if self.before:
            self.before(stars)
        if len(stars) < FEWEST_STARS:
            raise TooFewStars(f"Only {len(stars)} stars.")
        rng, edges = np.random.default_rng(seed), LOGA_EDGES[:0] if self.single else LOGA_EDGES
        draws = {name: rng.uniform(0.5, 1, N_DRAWS) for name in QUANTITIES}
        draws["av"] = stars["source_id"].to_numpy().mean() + np.linspace(-1, 1, N_DRAWS)
        draws["mass_formed"], draws["feh_early"] = np.full(N_DRAWS, len(stars), float), np.full(N_DRAWS, np.nan)
        mass = len(stars) * rng.dirichlet([20, 30, 50], N_DRAWS)[:, : len(edges[1:])]
        cumulative = mass[:, ::-1].cumsum(axis=1)[:, ::-1] / len(stars)
        history = {"sfr": mass / np.diff(10**edges), "cumulative": cumulative, "feh": -cumulative[:, ::-1]}
        history |= dict.fromkeys(("loga_split", "older_share"), np.full(mass.shape, np.nan))
        return PopulationFit(len(stars), "ok", (), N_DRAWS, 1.0, draws, edges, history)

    def dust_fitter(self, whole):
        return self
