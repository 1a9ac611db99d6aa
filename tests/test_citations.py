"""A fit cites what it used, and nothing else."""

import re
import shutil
from pathlib import Path

import pytest
import yaml
from command_line import run
from made_up.bayestar import write_bayestar
from made_up.field_stars import brutus_grid

import catalogdb
from catalogdb import CatalogError
from catalogdb.citations.credits import SOFTWARE, credit, credit_table
from catalogdb.citations.fits import Fitted, citations
from catalogdb.citations.papers import papers
from catalogdb.fitter.physics.extinction import CURVES, MAGELLANIC_CURVES
from catalogdb.models.downloads import DOWNLOADS
from catalogdb.models.dust.exchange.known import KINDS

ROOT = Path(__file__).resolve().parents[1]
TWIN = {"G": (8.165, 0.003), "J": (7.165, 0.02), "Ks": (6.765, 0.02), "parallax": (20, 0.02), "l": 90, "b": 30}
EVERY_DEFAULT_FIT = {
    *("Speagle2025", "Dotter2016", "Choi2016", "Dotter2026", "Baraffe2015", "Husser2013", "Allard2012", "Kurucz1993"),
    *("Bedard2020", "Cummings2018", "Tremblay2013", "Bergeron2011", "Blouin2018"),
    *("Salaris1993", "Majewski2017", "Pinsonneault2025", "Fitzpatrick2004", "Gordon2024"),
    *("Schlegel1998", "Schlafly2011", "Kroupa2001", "Schlafly2016", "Sormani2022"),
}
GAIA_AND_2MASS = {"Riello2021", "MaizApellaniz2021", "Cohen2003"}


def keys(found):
    return {paper.key for paper in found.papers}


@pytest.fixture
def gaia(archive, tmp_path):
    """A few stars with Gaia's, 2MASS's, WISE's and Pan-STARRS's bands."""
    run("ingest", tmp_path / "db", "--archive", "gaia", "--cone", 132.85, 11.81, 0.05)
    return catalogdb.open(tmp_path / "db")


def test_the_tables_agree():
    named = {key for role in credit_table().values() for _, *own in role.values() for key in own}
    assert named == papers().keys()
    for paper in papers().values():
        assert paper.key.endswith(str(paper.year))
        if paper.bibcode:
            assert len(paper.bibcode) == 19 and paper.bibcode[:4] + paper.bibcode[-1] == f"{paper.year}{paper.key[0]}"


def test_every_curve_and_published_map_has_a_paper():
    maps = [kind.query_class.split(":")[1] for kind in KINDS.values()]
    maps += [each.path for name, each in DOWNLOADS.items() if name.startswith(("bayestar", "decaps", "sfd", "planck"))]
    assert [name for name in maps if not credit("Dust map", name).papers] == []
    assert [name for name in (*CURVES, *MAGELLANIC_CURVES) if not credit("Extinction", name).papers] == []


def test_a_gaia_field(gaia):
    with pytest.raises(CatalogError, match="has not been fitted"):
        gaia.cite()
    assert f"`catalogdb cite {gaia.store.root}`" in run("fit", gaia.store.root)
    infrared = {"Wright2010", "Bohlin2014", "Gordon2023"}
    assert keys(gaia.cite()) == EVERY_DEFAULT_FIT | GAIA_AND_2MASS | infrared | {"Tonry2012", "Lindegren2021"}
    assert re.search(r"Tracks +MIST 2.5 +Dotter 2016, ApJS, 222, 8; Choi et al. 2016", run("cite", gaia.store.root))

    bibcodes = run("cite", gaia.store.root, "--format", "bibcodes").splitlines()
    assert "2016ApJ...823..102C" in bibcodes and "# No bibcode is known for Gordon 2024, JOSS, 9, 7023" in bibcodes
    bibtex = run("cite", gaia.store.root, "--format", "bibtex")
    assert bibtex.isascii() and bibtex.count("{") == bibtex.count("}")
    assert sorted(re.findall(r"@\w+\{(\w+),", bibtex)) == sorted({"catalogdb", *keys(gaia.cite())})
    assert r"author = {{B\'{e}dard} and others}," in bibtex and "author = {{Schlafly} and {Finkbeiner}}," in bibtex


def test_settings_and_maps_change_the_list(gaia, tmp_path):
    gaia.fit()
    usual = keys(gaia.cite())
    gaia.dust.import_file(write_bayestar(tmp_path / "bayestar2019.h5"), "north")
    settings = {"galactic_prior": "flat", "use_parallax": False, "rv_mean": 3.1, "dust_map": "north"}
    gaia.fit(config=settings, name="other")
    unused = {"Sormani2022", "Schlegel1998", "Schlafly2011", "Lindegren2021", "Schlafly2016"}
    assert keys(gaia.cite()) == usual - unused | {"Green2019"}
    assert keys(gaia.cite(config="default")) == usual

    gaia.dust.import_file(write_bayestar(tmp_path / "@mine.h5"), "mine")
    gaia.fit(config={"dust_map": "mine", "use_proper_motions": True}, name="moving")
    assert keys(gaia.cite()) == usual | {"Bensby2003", "Schonrich2010", "McMillan2017"}
    assert gaia.cite().bibtex().endswith("% Cite its own source: Dust map, mine, from at mine.h5")


def test_one_star(archive, tmp_path):
    assert keys(catalogdb.fit_star(TWIN).cite()) == EVERY_DEFAULT_FIT | GAIA_AND_2MASS
    seismic = catalogdb.fit_star(TWIN, numax=(3090, 30), parallax_zero_point=-0.017)
    assert keys(seismic.cite()) == EVERY_DEFAULT_FIT | GAIA_AND_2MASS | {"Huber2011", "Lindegren2021"}

    words = [f"{name}={value[0]}+-{value[1]}" for name, value in TWIN.items() if name not in ("l", "b")]
    assert "Choi et al. 2016" in run("star", *words, "--cite", "--bibtex", tmp_path / "star.bib")
    assert "@article{Choi2016," in (tmp_path / "star.bib").read_text()


def test_imported_files_and_spectra(tmp_path):
    db = catalogdb.init(tmp_path / "db")
    file = shutil.copy(brutus_grid(tmp_path), tmp_path / "grid_mist_v9.h5")
    bands = db.grids.import_file(file, "mist").metadata["bands"]
    (tmp_path / "offsets_mist_v9.txt").write_text(f"{bands[0]} 1.01")
    db.offsets.import_file(tmp_path / "offsets_mist_v9.txt", "theirs")

    def cited(**more):
        settings = {"grid": "mist", "offsets": "theirs", "galactic_prior": "flat"} | more
        return citations("a test", db.store, settings, Fitted(bands, {"xp_flux"}.__contains__, None))

    plain = {"Speagle2025", "Dotter2016", "Choi2016", "Kroupa2001", "Schlafly2016"}
    spectra = {"DeAngeli2023", "Montegriffo2023", "Majewski2017", "Husser2013", "Allard2012", "Kurucz1993"}
    assert keys(cited(use_xp=False)) == plain and keys(cited()) == plain | spectra
    assert re.search("Offsets +brutus's +Speagle", str(cited()))


def test_a_resolved_grid(tmp_path):
    (recipe := tmp_path / "smc.toml").write_text(
        'kind = "resolved"\nbands = ["HST_ACS_WFC_F475W", "HST_ACS_WFC_F814W"]\ntracks = "parsec"\ndistance = 62\n'
        'loga = 9\nfeh = -1\nav = 0.1\ndust_curve = "SMC"\nforeground_av = 0.1\nbinary_fraction = 0'
    )
    db = catalogdb.init(tmp_path / "db")
    db.grids.build(recipe, "smc")
    db.ingest(
        {"source_id": 1, "F475W_VEGA": 22, "F475W_ERR": 0.1, "F814W_VEGA": 21, "F814W_ERR": 0.1}, "one", survey="phat"
    )
    db.fit(config={"grid": "smc"})
    models = {"Bressan2012", "Marigo2017", "Husser2013", "Allard2012", "Kurucz1993", "Bohlin2014", "Kroupa2001"}
    assert keys(db.cite()) == models | {"Gordon2016", "Gordon2003", "Fitzpatrick1999", "Gordon2024"}
    assert re.search("HST_ACS_WFC_F475W, HST_ACS_WFC_F814W +Its own source", str(db.cite()))


def test_fits_by_0_1_0_cite_nothing_that_came_later(tmp_path):
    shutil.unpack_archive(ROOT / "tests/upgrade/format_1.zip", tmp_path)
    db = catalogdb.open(tmp_path / "db")
    later = {"Schlegel1998", "Bedard2020", "Baraffe2015", "Salaris1993", "Kurucz1993"}
    for found in (db.cite("dr1"), db.cite("dr2", "mapped"), db.cite(cluster="cluster")):
        assert "Speagle2025" in keys(found) and not keys(found) & later
    assert "Gordon2016" in keys(db.cite("galaxy"))
    with pytest.raises(CatalogError, match="Name one fit"):
        db.cite("dr1", cluster="cluster")


def test_the_citation_file():
    facts = yaml.safe_load((ROOT / "CITATION.cff").read_text())
    assert facts.keys() >= {"cff-version", "message", "title"} and facts["authors"] == [{"name": SOFTWARE}]
