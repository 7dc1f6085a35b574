import os

# Test workers, and the processes that tests start, share the machine; equal thread counts also
# make results comparable bit for bit.
os.environ["OMP_NUM_THREADS"] = "1"

import pytest

from tests.helpers import toy_sites, write_sites


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def toy_folder(tmp_path_factory):
    return write_sites(tmp_path_factory.mktemp("toy") / "sites", toy_sites())
