import io
import re
import shutil
import sys
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import numpy as np
import pyarrow as pa
import pytest
from command_line import run
from matplotlib.figure import Figure
from typer.testing import CliRunner

import catalogdb
from catalogdb.api.clusters import Clusters
from catalogdb.base.bands import known_bands
from catalogdb.cli.app import app
from catalogdb.errors import CatalogError
from catalogdb.export.columns import meaning_of
from catalogdb.models.field.build import build_field_grid
from catalogdb.models.field.recipe import FieldRecipe
from catalogdb.plots import cloud
from catalogdb.plots.band_names import band_label, band_labels
from catalogdb.plots.style import label_of

AWKWARD = r"$\nosuch{$ <script>alert(1)</script>"


def rendered(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=40)
    return figure


def catalog(tmp_path, ra, dec, **columns):
    db, ones = catalogdb.init(tmp_path / "db"), np.ones(len(ra))
    stars = {"source_id": np.arange(len(ra)), "ra": ra, "dec": dec, "PS_g_mag": 18 * ones, "PS_g_mag_err": ones / 50}
    db.ingest(stars | columns, "stars")
    return db


def value_at(axes, longitude, latitude):
    return axes.images[0].get_array()[axes.wcs.world_to_array_index_values(longitude, latitude)]


def test_hr_shows_each_well_fitted_star_with_hot_ones_on_the_left(field):
    axes = rendered(field.plot.hr(color="uncertainty", where="distance_p50 < 2")).axes[0]
    query = "SELECT logt_p50, logl_p50, (logt_p84 - logt_p16) / 2 FROM fits WHERE status = 'ok' AND distance_p50 < 2"
    drawn = np.column_stack([axes.collections[0].get_offsets(), axes.collections[0].get_array()])
    np.testing.assert_allclose(sorted(drawn.tolist()), sorted(np.column_stack(field.sql(query).columns).tolist()))
    assert axes.xaxis_inverted()


def test_hr_has_the_sun_on_its_track_and_its_isochrone(field):
    axes = rendered(field.plot.hr(tracks=[1, 2], isochrones=4.57, feh=0)).axes[0]
    curves = {line.get_label(): line.get_data() for line in axes.lines}
    for label in (r"Tracks ($M_\odot$)", "4.57 Gyr"):
        logt, logl = curves[label]
        dwarfs = logl < 0.2
        assert 10 ** np.interp(0, logl[dwarfs], logt[dwarfs]) == pytest.approx(5772, abs=80)
    assert [text.get_text() for text in axes.texts] == ["1", "2"]
    assert all(axes.viewLim.contains(*text.xy) for text in axes.texts)


def test_hr_gives_a_lone_star_error_bars_between_tracks(field):
    [fit] = field.sql("FROM fits WHERE source_id = 9").to_pylist()
    axes = rendered(field.plot.hr(where="source_id = 9", tracks=True)).axes[0]
    [across] = axes.containers[0].lines[2][0].get_segments()
    assert across[:, 0] == pytest.approx([fit["logt_p16"], fit["logt_p84"]])
    masses = [float(text.get_text()) for text in axes.texts]
    assert min(masses) < fit["mini_p50"] < max(masses)


def test_cmd_takes_any_magnitude_and_leaves_out_noise(tmp_path):
    flux = {"Gaia_BP_DR3_flux": [1e-6, 1e-8, 2e-9, -1e-9], "Gaia_RP_DR3_flux": [1e-5, 1e-7, 1e-7, 1e-7]}
    errors = {f"{name}_err": [1e-9] * 4 for name in flux}
    db = catalog(tmp_path, np.arange(4.0), np.zeros(4), **flux, **errors)

    def drawn(**options):
        figure = rendered(db.plot.cmd("Gaia_BP_DR3", "Gaia_RP_DR3", **options))
        return figure, np.array(sorted(figure.axes[0].collections[0].get_offsets().tolist()))

    figure, points = drawn(magnitude="PS_g")
    assert points == pytest.approx(np.array([[2.5, 18], [2.5, 18]]))
    assert "2 more are under 3σ" in figure.get_suptitle() and figure.axes[0].yaxis_inverted()
    assert figure.axes[0].get_xlabel() == r"$G_\mathrm{BP}$ − $G_\mathrm{RP}$ (mag)"
    assert len(drawn(min_snr=0)[1]) == 3
    assert drawn(magnitude="PS_g_mag - 2 * (Gaia_BP_DR3_mag - Gaia_RP_DR3_mag)")[1][:, 1] == pytest.approx([13, 13])


def test_cmd_takes_the_noise_models_errors_if_the_catalog_has_none(phat, tmp_path):
    db, bands = catalogdb.open(shutil.copytree(phat.store.root, tmp_path / "db")), ["HST_WFC3_F275W", "HST_WFC3_F336W"]
    db.ingest(db.sql("SELECT source_id, ra, dec, COLUMNS('^HST.*_flux$') FROM stars"), "bare")
    db.fit("bare", {"grid": "phat", "noise_model": "phat"}, name="bare")
    query = "FROM residuals WHERE release = 'bare' AND config = 'bare' AND band IN ? AND flux > 3 * flux_err"
    detected = db.sql(f"SELECT source_id {query} GROUP BY 1 HAVING count(*) = 2", [bands])
    shown, positive = (len(db.plot.cmd(*bands, min_snr=snr).axes[0].collections[0].get_offsets()) for snr in (3, 0))
    assert shown == len(detected) < positive


def test_cmd_shows_a_clusters_members_and_its_isochrone(field, monkeypatch):
    cluster = SimpleNamespace(
        name=AWKWARD,
        label=None,
        asset=SimpleNamespace(provenance={"release": "sim"}),
        members=pa.table({"source_id": range(20), "p_member": [0.9] * 12 + [0.1] * 8}),
        summary={"age_gyr_p50": 0.12, "feh_p50": 0.0, "distance_p50": 0.136, "av_p50": 0.1},
        isochrone=lambda: pa.table({"PS_g_mag": [15.0, 17.0], "PS_r_mag": [14.5, 16.0], "PS_i_mag": [14.0, 15.5]}),
    )
    monkeypatch.setattr(Clusters, "open", lambda *_: cluster)
    axes = rendered(field.plot.cmd("PS_g", "PS_i", magnitude="PS_r", cluster="it", min_snr=0)).axes[0]
    for points, ids in zip(axes.collections, ("source_id < 12", "source_id BETWEEN 12 AND 19"), strict=True):
        query = f"SELECT magnitude(PS_r_flux) FROM stars WHERE {ids} AND least(PS_g_flux, PS_r_flux, PS_i_flux) > 0"
        assert sorted(points.get_offsets()[:, 1].compressed()) == pytest.approx(sorted(field.sql(query)[0].to_pylist()))
    assert axes.lines[0].get_xydata() == pytest.approx(np.array([[1, 14.5], [1.5, 16]]))
    assert "120 Myr" in axes.lines[0].get_label()
    with pytest.raises(CatalogError, match="not fitted in PS_z"):
        field.plot.cmd("PS_g", "PS_z", cluster="it")


def test_bands_have_their_usual_names_unless_two_would_share_one():
    names = ["Gaia_G_DR3", "2MASS_Ks", "WISE_W1", "Bessell_V", "JWST_NIRCAM_F200W", "HST_ACS_WFC_F814W", "my_$"]
    assert list(band_labels(names).values()) == ["$G$", r"$K_\mathrm{s}$", "$W1$", "$V$", "F200W", "F814W", r"my \$"]
    assert list(band_labels(["Gaia_G_DR3", "Gaia_G_MAW"]).values()) == ["Gaia G DR3", "Gaia G MAW"]
    figure = Figure()
    figure.text(0, 0, " ".join(map(band_label, known_bands())))
    rendered(figure)


def test_many_stars_are_binned_and_none_is_lost(field, monkeypatch):
    monkeypatch.setattr(cloud, "MOST_POINTS", 10)
    mesh = rendered(field.plot.scatter("ra", "dec")).axes[0].collections[0]
    corners, stars = mesh.get_coordinates(), field.sql("SELECT dec, ra FROM stars")
    expected = np.histogram2d(*(column.to_numpy() for column in stars.columns), (corners[:, 0, 1], corners[0, :, 0]))[0]
    np.testing.assert_array_equal(mesh.get_array().filled(0), expected)
    assert expected.sum() == 300
    assert rendered(field.plot.extinction(profile=False)).axes[0].collections[0].get_array().sum() > 250


def test_extinction_takes_the_stored_profile_unless_the_stars_or_the_grid_differ(field, tmp_path):
    profile = field.dust.profile("sim", n_clouds=1)
    [line] = [line for line in rendered(field.plot.extinction()).axes[0].lines if "profile" in line.get_label()]
    assert np.interp([0.5, 1.5], *line.get_data()) == pytest.approx([0, 1.5], abs=0.25)
    for options, is_shown in (({}, False), ({"profile": profile.name}, True)):
        labels = field.plot.extinction(where="parallax > 0.5", **options).axes[0].get_legend_handles_labels()[1]
        assert any("Cloud at" in label for label in labels) == is_shown

    db = catalogdb.open(shutil.copytree(field.store.root, tmp_path / "db"))
    build_field_grid(
        db.store,
        FieldRecipe(bands=db.sql("SELECT DISTINCT band FROM photometry")[0].to_pylist(), feh=[0], smf=0),
        "solar",
    )
    db.fit("sim", {"grid": "solar"}, name="solar", where="source_id < 30")
    assert not any("profile" in line.get_label() for line in db.plot.extinction().axes[0].lines)


def test_only_a_bare_magnitude_is_labelled_as_one():
    assert [label_of("PS_g_mag"), label_of('"2MASS_J_mag"')] == [r"$g_\mathrm{P1}$ (mag)", "$J$ (mag)"]
    assert label_of("PS_g_mag-PS_r_mag") == "PS_g_mag-PS_r_mag"


def test_a_field_across_ra_zero_stays_small_with_east_on_the_left(tmp_path):
    east, north = np.random.default_rng(0).uniform(-1, 1, (2, 4000))
    db = catalog(tmp_path, east % 360, 30 + north, east=east, lon=east + 100, lat=north)  # names that the query uses
    axes = rendered(db.plot.sky("east")).axes[0]
    assert [value_at(axes, 0.7, 30), value_at(axes, 359.3, 30.5)] == pytest.approx([0.7, -0.7], abs=0.1)
    image = axes.images[0].get_array()
    assert image.count() > 0.25 * image.size
    assert image[:, : image.shape[1] // 2].mean() > 0.3


@pytest.mark.parametrize(("galactic", "latitude"), [(False, "dec"), (True, "b")])
def test_the_whole_sky_takes_an_aggregate(tmp_path, galactic, latitude):
    random = np.random.default_rng(0)
    db = catalog(tmp_path, random.uniform(0, 360, 8000), np.degrees(np.arcsin(random.uniform(-1, 1, 8000))))
    figure = db.plot.sky(f"median({latitude})", galactic=galactic, order=3)
    axes = (rendered(figure) if galactic else figure).axes[0]
    assert [value_at(axes, 5, 50), value_at(axes, 250, -20)] == pytest.approx([50, -20], abs=6)
    assert axes.images[0].get_array().count() / axes.images[0].get_array().size == pytest.approx(np.pi / 4, abs=0.01)


def test_one_star_at_the_pole_and_awkward_names(tmp_path):
    db = catalog(tmp_path, np.array([0.0]), np.array([90.0]), **{AWKWARD: np.array([1.0])})
    assert rendered(db.plot.sky()).axes[0].images[0].get_array().max() == 1
    axes = rendered(db.plot.scatter(f'"{AWKWARD}"', "PS_g_mag -- a comment", color=f'"{AWKWARD}"')).axes[0]
    assert axes.collections[0].get_offsets().tolist() == [[1, pytest.approx(18)]]
    assert "<script>" in axes.get_xlabel()


def test_residuals_of_each_band_are_drawn_from_blue_to_red(field):
    figure = field.plot.residuals(where="source_id < 50", sigmas=True)
    query = """SELECT magnitude(model_flux), residual_sigma FROM residuals WHERE source_id < 50 AND band = ?"""
    for axes, band in ((figure.axes[0], "PS_g"), (figure.axes[-1], "2MASS_Ks")):
        expected = np.column_stack(field.sql(query, [band]).columns).tolist()
        np.testing.assert_allclose(sorted(axes.collections[0].get_offsets().tolist()), sorted(expected))


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda plot: plot.sed(10**9), "does not exist"),
        (lambda plot: plot.hr(where="av_p50 > 99"), "nothing to plot"),
        (lambda plot: plot.hr(color="nothing"), "nothing"),
        (lambda plot: plot.sky("1; SELECT 2"), "not a SQL expression"),
        (lambda plot: plot.sky(order=25), "too small to see"),
        (lambda plot: plot.cmd("PS_g", "ps_i"), "Did you mean 'PS_i'"),
        (lambda plot: plot.corner(1, quantities=["f_a"]), "not a quantity"),
        (lambda plot: plot.cmd("PS_g", "PS_i", min_snr=1e9), "No star is detected"),
        (lambda plot: plot.cmd("PS_g", "PS_i", min_snr=-1), "0 or more"),
        (lambda plot: plot.cmd("PS_g", "PS_i", magnitude="V"), "no band 'V'"),
        (lambda plot: plot.hr(tracks=[1, 900]), "No track has 900"),
        (lambda plot: plot.hr(tracks=["heavy"]), "a number above 0"),
        (lambda plot: plot.hr(isochrones=[4.5e9]), "Ages are in Gyr"),
        (lambda plot: plot.hr(tracks=True, feh=2), "and not 2"),
        (lambda plot: plot.hr(feh=0), "Ask for some"),
        (lambda plot: plot.av_map(), "field stars"),
        (lambda plot: plot.residuals(config="other"), "no config named"),
    ],
)
def test_refusals(field, draw, message):
    with pytest.raises(CatalogError, match=message):
        draw(field.plot)


def test_a_command_writes_by_suffix_and_never_overwrites_in_silence(field, tmp_path):
    def draw(name, *options):
        return CliRunner().invoke(app, ["plot", "hr", str(field.store.root), str(tmp_path / name), *options])

    (tmp_path / "mine.pdf").write_text("mine")
    assert "--overwrite" in str(draw("mine.pdf").exception) and ".png" in str(draw("hr.txt").exception)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert draw("mine.pdf", "--overwrite").exit_code == 0
    assert (tmp_path / "mine.pdf").read_bytes().startswith(b"%PDF")
    assert b"/Type3" not in (tmp_path / "mine.pdf").read_bytes()
    assert draw("bare.svg", "--no-caption").exit_code == 0 and "Release" not in (tmp_path / "bare.svg").read_text()


@pytest.mark.parametrize(
    ("database", "command", "arguments", "text"),
    [
        ("field", "extinction", ["--no-profile"], "Distance"),
        ("field", "cmd", ["PS_g", "PS_i", "--absolute"], "/ 10 pc"),
        ("field", "cmd", ["PS_g", "PS_i", "--magnitude", "2MASS_J", "--min-snr", 5], "$J$ (mag)"),
        ("field", "hr", ["--track", 1, "--isochrone", 0.5, "--isochrone", 5, "--feh", -0.2], "500 Myr"),
        ("phat", "hr", ["--tracks", "--isochrones"], "MIST, [Fe/H]"),
        ("field", "scatter", ["ra", "av_p84 - av_p16"], "av_p84 - av_p16"),
        ("field", "sky", ["--value", "max(parallax)", "--galactic"], "max(parallax)"),
        ("field", "residuals", ["--where", "source_id < 20"], r"K_\mathrm{s}"),
        ("field", "corner", [9, "-q", "av", "-q", "feh"], "[Fe/H]"),
        ("field", "posteriors", [9, "-q", "feh"], "[Fe/H]"),
        ("phat", "sed", [9], "Similar spectrum"),
    ],
)
def test_each_command_draws_what_it_is_asked_for(database, command, arguments, text, request, tmp_path):
    run("plot", command, request.getfixturevalue(database).store.root, *arguments, tmp_path / "figure.svg")
    assert text in (tmp_path / "figure.svg").read_text("utf-8")


def test_figures_leave_pyplot_and_the_global_style_alone(field, monkeypatch):
    sources = "".join(path.read_text() for path in Path(cloud.__file__).parent.glob("*.py"))
    assert not re.search(r"import.*pyplot|pyplot import|rcParams|style\.use", sources)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)  # so that importing it fails
    before = list(dict.items(matplotlib.rcParams))
    assert field.plot.hr()._repr_png_().startswith(b"\x89PNG")
    assert list(dict.items(matplotlib.rcParams)) == before


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.texts = [], [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize(("database", "n_pictures"), [("field", 8), ("phat", 7)])
def test_report_is_self_contained(database, n_pictures, request, tmp_path, monkeypatch):
    db = request.getfixturevalue(database)
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)  # the slow part, which the figures' own tests cover
    run("report", db.store.root, tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert [address[:22] for address in page.addresses] == ["data:image/png;base64,"] * n_pictures
    [n_ok] = db.sql("SELECT count(*) FROM fits WHERE status = 'ok'")[0].to_pylist()
    assert page.texts[page.texts.index("ok") - 1] == str(n_ok)
    assert any("of the fits are poor" in text for text in page.texts) == (database == "phat")
    assert (meaning_of("f_a").description in page.texts) == (database == "phat")


def test_report_keeps_names_as_text_and_survives_a_run_without_fits(tmp_path):
    db = catalog(tmp_path, np.array([10.0, 10.1]), np.array([5.0, 5.0]))
    with pytest.raises(CatalogError, match="has not been fitted"):
        db.plot.report(tmp_path / "report.html")
    build_field_grid(db.store, FieldRecipe(bands=["PS_g"], feh=[0], smf=0), "tiny")
    db.fit(config={"grid": "tiny"}, name=AWKWARD, where="source_id = 0")
    db.plot.report(tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert "script" not in page.tags and any(AWKWARD in text for text in page.texts)
    assert any("not fitted yet" in text for text in page.texts)


@pytest.mark.parametrize("database", ["field", "phat"])
def test_a_large_report_says_what_is_sampled_and_keeps_its_counts_exact(database, request, tmp_path, monkeypatch):
    db = request.getfixturevalue(database)
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    monkeypatch.setattr("catalogdb.plots.census.MOST_SAMPLED", 100)
    db.plot.report(tmp_path / "report.html")
    texts = Page(tmp_path / "report.html").texts
    assert sum("is from a sample" in text for text in texts) == 2

    def cells(label):
        return [int(text.replace(",", "")) for text in texts[texts.index(label) + 1 :][:2] if "%" not in text]

    for row in db.sql("SELECT band, count(*) AS n FROM residuals GROUP BY band").to_pylist():
        n_stars, n_sampled = cells(row["band"])
        assert n_stars == row["n"] and 0.1 * n_stars < n_sampled < 0.7 * n_stars
    edges = db.sql("SELECT edge, count(*) AS n FROM (SELECT unnest(edges) AS edge FROM edges) GROUP BY edge")
    assert len(edges) and all(cells(row["edge"]) == [row["n"]] for row in edges.to_pylist())
