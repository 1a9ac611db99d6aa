"""What is made from a real population fit: its map, its Hess diagrams, and the stars' prior."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from command_line import run
from made_up.beast import fitted_database
from scipy.special import logsumexp
from scipy.stats import norm

from catalogdb import CatalogError, CatalogWarning
from catalogdb.analysis.populations.request import Request
from catalogdb.analysis.populations.result import TooFewStars
from catalogdb.models.fitted_population import population_weights
from catalogdb.models.resolved.grid import ResolvedGrid
from catalogdb.plots.hess import significance

CONFIG = {"grid": "phat", "noise_model": "phat"}


@pytest.fixture(scope="module")
def db(phat, tmp_path_factory):
    db = fitted_database(phat, tmp_path_factory.mktemp("uses"))
    options = {"loga_edges": [6.6, 8, 9, 9.8], "min_ess": 20, "model_error_mag": 0.02}
    db.populations.fit(config=CONFIG | {"population": options}, name="whole")
    return db


@pytest.fixture(scope="module")
def whole(db):
    return db.populations.open("whole").fit()


def with_dust(fit, av):
    """The same population, all of it behind one screen."""
    like = np.zeros_like(fit.draws["av"])
    return replace(fit, draws=fit.draws | {"av_foreground": like + av, "layer_share": like, "n_contaminants": like})


def store(db, monkeypatch, name, fit_of, **grouping):
    def fitter(request, stars):
        return SimpleNamespace(options=request.options, fit=lambda stars, seed: fit_of(stars))

    monkeypatch.setattr(Request, "fitter", fitter)
    return db.populations.fit(config=CONFIG, name=name, **grouping)


def test_the_map_of_one_cell_is_near_the_whole_fit(db, whole):
    image = db.resolved.av_map(60, population="whole")
    assert image.n_stars.tolist() == [[whole.n_stars]]
    assert image.av_low < image.av < image.av_high
    assert image.av[0, 0] == pytest.approx(np.median(whole.draws["av"]), abs=2 * whole.draws["av"].std())


def test_a_map_warns_of_a_doubtful_history(db, whole, monkeypatch):
    with monkeypatch.context() as patch:
        store(db, patch, "poor", lambda stars: replace(whole, status="poor_fit"))
    with pytest.warns(CatalogWarning, match="has the status poor_fit"):
        db.resolved.av_map(60, population="poor", where="source_id < 20")


def test_the_hess_diagrams_hold_the_fits_stars(db, whole, phat, tmp_path):
    observed, model, residual = (axes.collections[0].get_array() for axes in db.plot.hess("whole").axes[::2])
    assert 0.95 * whole.n_stars < observed.sum() <= whole.n_stars
    assert model.sum() == pytest.approx(whole.n_stars, rel=0.2)
    assert (residual[observed > 3 * model + 3] > 0).all()
    run("plot", "hess", db.store.root, "whole", tmp_path / "hess.svg", "--blue", phat.bands[1])
    assert "F336W" in (tmp_path / "hess.svg").read_text("utf-8")
    with pytest.raises(CatalogError, match="not fitted in 'V'"):
        db.plot.hess("whole", red="V")


@pytest.mark.parametrize("expected", [3, 30, 3000])
def test_poisson_counts_have_unit_significance(expected):
    counts = np.random.default_rng(0).poisson(expected, 20_000)
    sigmas = significance(counts, np.full(len(counts), expected))
    assert sigmas.mean() == pytest.approx(0, abs=0.03) and sigmas.std() == pytest.approx(1, abs=0.06)


def test_the_prior_matches_a_plain_sum(db, whole, phat):
    db.fit(config=CONFIG | {"population_prior": "whole"}, name="informed", where="source_id < 8")
    grid = ResolvedGrid.open(db.store, "phat")
    by_star, by_screen = population_weights(grid, whole.draws, whole.loga_edges, whole.history)
    inside, broad = by_star[grid.places()[:, 0]] * by_screen[grid.places()[:, 1]], phat.labels["weight"]
    outside = (whole.draws["n_contaminants"].mean() + 1) / whole.n_stars
    prior = (1 - outside) * inside / inside.sum() + outside * broad / broad.sum()
    for fit in db.sql("FROM fits WHERE config = 'informed'").to_pylist():
        log_likelihood = norm.logpdf(phat.observed[fit["source_id"]], phat.mean, np.sqrt(phat.variance)).sum(axis=1)
        log_evidence = logsumexp(log_likelihood, b=prior)
        assert fit["log_evidence"] == pytest.approx(log_evidence + np.log(phat.vega).sum(), abs=0.01)
        assert fit["av_mean"] == pytest.approx(prior * np.exp(log_likelihood - log_evidence) @ phat.labels["Av"], 1e-2)
    with pytest.raises(CatalogError, match="behind the results of config informed"):
        db.drop("population", "whole")


def test_a_priors_key_is_its_contents(db, whole, monkeypatch):
    def key_and_evidence(name, av):
        store(db, monkeypatch, name, lambda stars: with_dust(whole, av))
        key = db.fit(config=CONFIG | {"population_prior": name}, name="keyed", where="source_id = 0").config_key
        (fit,) = db.sql("FROM fits WHERE config = 'keyed'").to_pylist()
        db.drop("config", "keyed")
        db.drop("population", name)
        return key, fit["log_evidence"]

    first, renamed, other = key_and_evidence("a", 1), key_and_evidence("b", 1), key_and_evidence("a", 0)
    assert first == renamed and first[0] != other[0] and first[1] != other[1]


def test_each_star_takes_its_own_cells_prior(db, whole, monkeypatch):
    def fit_of(stars):
        is_east, is_north = stars["ra"][0].as_py() > 11.1972, stars["dec"][0].as_py() > 41.9021
        if is_east and is_north:
            raise TooFewStars("Too few.")
        return with_dust(whole, 2 * is_east + is_north)

    store(db, monkeypatch, "cells", fit_of, cell_arcsec=8)
    config, stars = CONFIG | {"population_prior": "cells"}, "source_id < 40"
    db.fit(config=config, name="own", where=stars)
    db.fit(config=config | {"population_prior_label": "x1y0"}, name="x1y0", where=stars)
    agreement = db.sql("""
        SELECT label, avg((a.log_evidence = b.log_evidence)::INTEGER) AS share, count(a.log_evidence) = count(*) AS all
        FROM (FROM fits WHERE config = 'own') a JOIN (FROM fits WHERE config = 'x1y0') b USING (source_id)
        JOIN population_stars USING (source_id) WHERE name = 'cells' GROUP BY label""").to_pylist()
    assert {row["label"]: row["share"] > 0.9 for row in agreement if row["all"]} == {
        label: label == "x1y0" for label in ("x0y0", "x1y0", "x0y1", "x1y1")
    }
    for fit in db.sql("FROM fits WHERE config = 'own' AND source_id < 5").to_pylist():
        posterior = db.resolved.posterior(fit["source_id"], config="own")
        assert np.dot(posterior["av"], posterior["probability"]) == pytest.approx(fit["av_mean"], abs=1e-3)

    store(db, monkeypatch, "parity", lambda stars: whole, group_by="source_id % 2")
    assert db.fit(config=CONFIG | {"population_prior": "parity", "population_prior_label": 1}, where=stars).n_fitted
    for settings, message in [
        ({"population_prior": "parity"}, "Name one with the `population_prior_label`"),
        ({"population_prior": "cells", "population_prior_label": "x0y1"}, "no fit of such a region"),
        ({"population_prior": "whole", "population_prior_label": "x0y1"}, "not by region"),
        ({"population_prior": "hole"}, "Did you mean 'whole'"),
    ]:
        with pytest.raises(CatalogError, match=message):
            db.fit(config=CONFIG | settings)
