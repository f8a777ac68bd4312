import os

# Test processes run side by side, and libraries read this when they are first imported.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["TEXPIPE_OFFLINE"] = "1"

from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

# Taken out of the environment, so that only the tests that ask for the real data see it.
REAL_DATA = os.environ.get("TEXPIPE_DATA")


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("TEXPIPE_DATA", raising=False)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def data():
    if not REAL_DATA:
        pytest.skip("TEXPIPE_DATA does not name the folder of benchmark images")
    return Path(REAL_DATA).absolute()
