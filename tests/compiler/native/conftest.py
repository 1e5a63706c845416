import os
import warnings

import pytest


@pytest.fixture(params=["gcc", pytest.param("clang", marks=pytest.mark.slow)])
def compiler(request, program, monkeypatch):
    """The quick tests use gcc, and the slow ones clang too. NATIVE_FLAGS adds to both."""
    flags = os.environ.get("NATIVE_FLAGS", "")
    monkeypatch.setenv("CC", f"{program(request.param)} {flags}")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # to stay in NumPy is to fail
        yield
