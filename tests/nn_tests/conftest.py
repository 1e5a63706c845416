import pytest


@pytest.fixture(params=["numpy", "native"])
def backend(request, program):
    if request.param == "native":
        program("cc")
    return request.param
