import pytest

from tests.scanning.studies import add_series


@pytest.fixture
def home(tmp_path):
    """A patient's folder with an axial T2 as series 1."""
    add_series(tmp_path / "p1", "t2_tse_tra", 1)
    return tmp_path / "p1"
