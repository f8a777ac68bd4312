import os

# Test processes run side by side, and libraries read this when they are first imported.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["TEXPIPE_OFFLINE"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"  # Tests that download from their own server must not fetch weights too.

from contextlib import contextmanager
from pathlib import Path

import pytest
from huggingface_hub import constants as hub
from hypothesis import settings

from texpipe.backbones import REVISIONS
from texpipe.backbones.weights import NotAtHand, locate

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

# Taken out of the environment, so that only the tests that ask for the real data see it.
REAL_DATA = os.environ.get("TEXPIPE_DATA")
HUB_CACHE = hub.HF_HUB_CACHE


@contextmanager
def hub_cache(folder):
    """Where this process and its children look for pretrained weights."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_CACHE", str(folder))
        patch.setattr(hub, "HF_HUB_CACHE", str(folder))
        yield


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, hub_cache(tmp_path_factory.mktemp("hub")):
        patch.delenv("TEXPIPE_DATA", raising=False)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def data():
    if not REAL_DATA:
        pytest.skip("TEXPIPE_DATA does not name the folder of benchmark images")
    return Path(REAL_DATA).absolute()


@contextmanager
def weights_at_hand():
    """The default backbones' weights, which `./run test` downloads. Other tests run without any."""
    with hub_cache(HUB_CACHE):
        try:
            for name in REVISIONS:
                locate(name)
        except NotAtHand as error:
            pytest.skip(str(error))
        yield


@pytest.fixture
def pretrained():
    with weights_at_hand():
        yield
