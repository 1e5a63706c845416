import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=int(os.environ.get("EXAMPLES", "8")),
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes many seconds; `-m slow` runs these tests")
    config.option.markexpr = config.option.markexpr or "not slow"


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keep the libraries that the tests build out of the user's cache folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CHALKGRAD_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


def need(found, what):
    """Skip for a user who lacks something optional. In CI nothing may be missing."""
    if not found:
        (pytest.fail if os.environ.get("CHALKGRAD_REQUIRE_ALL") else pytest.skip)(f"needs {what}")
    return found


@pytest.fixture(scope="session")
def torch():
    import importlib.util

    need(importlib.util.find_spec("torch"), "PyTorch")
    return importlib.import_module("torch")


@pytest.fixture(scope="session")
def mnist_folder():
    return Path(need(os.environ.get("CHALKGRAD_MNIST"), "CHALKGRAD_MNIST, a folder of MNIST files"))


@pytest.fixture(scope="session")
def program():
    return lambda name: need(shutil.which(name), name)
