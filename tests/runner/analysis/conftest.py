import pytest

from tests.recorded import Recorded


@pytest.fixture
def recorded(tmp_path, monkeypatch):
    # These commands never read the catalog file, which takes a second to build for each store.
    monkeypatch.setattr("db.catalog.update", lambda folder: None)
    return Recorded(tmp_path)
