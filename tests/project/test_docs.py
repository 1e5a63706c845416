"""The README and the docs: their examples run, and what they say is so."""

import configparser
import importlib.util
import re
import shlex
import subprocess

import numpy as np
import pytest
import scipy.special

import autograd
import nn
from autograd.graph import REGISTRY
from autograd.ops import plain
from autograd.support.dispatch import load_scipy_rules
from docs.redraw import DOCS, PAGES, with_fresh_output
from tests.conftest import need
from tests.nn.test_command import ROOT, accuracy, train

TEXTS = {path: path.read_text("utf-8") for path in PAGES}
every_page = pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
COMMANDS = [
    line
    for text in TEXTS.values()
    for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    for line in block.splitlines()
]


@every_page
def test_examples_print_what_the_page_shows(path, program, tmp_path, monkeypatch):
    if "draw(" in TEXTS[path] or ".html(" in TEXTS[path]:
        program("dot")
    if "import torch" in TEXTS[path]:
        need(importlib.util.find_spec("torch"), "PyTorch")
    monkeypatch.chdir(tmp_path)
    load_scipy_rules()  # now, or the lines below would take them out again
    registry = dict(REGISTRY)
    try:
        fresh = with_fresh_output(TEXTS[path])
    finally:  # one page adds an operation
        REGISTRY.clear()
        REGISTRY.update(registry)

    def without_bounds(text):  # they measure this machine's rounding
        return re.sub(r"\+/- \S+", "", text)

    assert without_bounds(fresh) == without_bounds(TEXTS[path])
    assert all(f"figures/{figure.name})" in fresh for figure in tmp_path.glob("*.png"))


@every_page
def test_links_lead_somewhere(path):
    for target, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", TEXTS[path]):
        file = path.parent / target if target else path
        assert file.exists(), target
        if heading:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8").lower(), re.MULTILINE)
            assert heading.replace("-", " ") in headings


@pytest.mark.parametrize(
    "line",
    [
        pytest.param(line, marks=[pytest.mark.slow] * ("mnist" in shlex.split(line, comments=True)))
        for line in COMMANDS
        if line.startswith("python -m nn train")
    ],
)
def test_training_commands_reach_their_accuracy(line, request):
    words = shlex.split(line, comments=True)[4:]
    args = [request.getfixturevalue("mnist_folder") if word == "mnist" else word for word in words]
    least = re.search(r"at least ([\d.]+)%", line)
    assert accuracy(train(*args)) >= (float(least[1]) if least else 95)


@pytest.mark.parametrize("line", [line for line in COMMANDS if line.startswith(("make", "pip"))])
def test_setup_commands_name_real_targets_and_extras(line, program):
    """CI runs `make test` itself, and these would install into the environment under test."""
    if line.startswith("make"):
        subprocess.run(
            [program("make"), "-n", *shlex.split(line, comments=True)[1:]], cwd=ROOT, check=True
        )
    else:
        config = configparser.ConfigParser()
        config.read(ROOT / "setup.cfg")
        assert set(re.findall(r"\[(\w+)\]", line)) <= set(config["options.extras_require"])


def table_under(heading):
    section = TEXTS[DOCS / "operations.md"].split(f"## {heading}\n")[1].split("\n## ")[0]
    return [re.findall(r"`(.+?)`", row) for row in section.splitlines() if row.startswith("|")][2:]


def test_the_list_of_operations_is_true():
    def listed(heading):
        names = [name for row in table_under(heading) for name in row]
        return {eval(f"np.{name}") for name in names if hasattr(np, name.split(".")[0])}

    without_gradient = {*plain.PIECEWISE_CONSTANT, *plain.FINDING, *plain.SHAPE_ONLY}
    without_gradient |= {*plain.NEW_LIKE}
    indexing = {np.ndarray.__getitem__, np.ndarray.__setitem__}
    scipys = {f for f in REGISTRY if getattr(scipy.special, f.__name__, None) is f} - {np.sinc}
    assert listed("With no gradient") == without_gradient
    assert listed("With a gradient") == REGISTRY.keys() - without_gradient - indexing - scipys


@pytest.mark.parametrize(("function", "at", "gradient"), table_under("Points with no derivative"))
def test_the_policy_at_kinks_is_true(function, at, gradient):
    f = eval(f"lambda x: np.sum({function})", {"np": np, **vars(autograd)})
    np.testing.assert_array_equal(autograd.grad(f)(np.array(eval(at))), eval(gradient))


def test_every_public_name_is_documented():
    words = set(re.findall(r"\w+", " ".join(TEXTS.values())))
    assert {*autograd.__all__, *nn.__all__} - words == set()


@pytest.mark.slow
def test_the_readmes_plain_loop_learns_mnist(mnist_folder):
    code = re.search(r"```python\n(.*?)```", TEXTS[ROOT / "README.md"], re.DOTALL)[1]
    names = {}
    exec(code.replace('"digits"', repr(str(mnist_folder))), names)
    assert nn.accuracy(names["model"], names["data"].x_test, names["data"].y_test) >= 0.975
