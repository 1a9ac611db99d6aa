import pytest
from command_line import run
from made_up.beast import fitted_database, made_up_field

import catalogdb


@pytest.fixture(scope="session")
def phat(tmp_path_factory):
    return made_up_field(tmp_path_factory.getbasetemp())


@pytest.fixture(scope="session")
def phat_db(phat, tmp_path_factory):
    return fitted_database(phat, tmp_path_factory.mktemp("phat"))


@pytest.fixture(scope="session")
def built_db(phat, tmp_path_factory):
    """A grid `small` that is unevenly spaced along every axis, and the noise of the artificial stars as `b15`."""
    folder = tmp_path_factory.mktemp("built")
    (folder / "small.toml").write_text(f"""
        kind = "resolved"
        bands = {phat.bands}
        distance = [700, 776, 900]
        loga = [7.0, 7.3, 8.0, 8.2, 9.0, 9.6]
        z = [0.004, 0.008, 0.019]
        mini = [0.3, 20]
        step_mag = 0.4
        binary_fraction = 0
        av = [0, 0.25, 0.5, 1, 2, 4]
        rv = [2.5, 3, 4]
        f_a = [0.5, 1]
    """)
    run("init", folder / "db")
    run("grid", "build", folder / "db", folder / "small.toml", "--name", "small")
    run("noise", "build", folder / "db", phat.tests_file, "--name", "b15", "--grid", "small", "--hst-calibration")
    return catalogdb.open(folder / "db")
