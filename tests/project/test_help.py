"""What an editor and `help` show: types, docstrings, and examples that run."""

import doctest
import importlib
import importlib.util
import inspect
import subprocess
import sys

import numpy as np
import pytest

import autograd
import nn
from tests.conftest import need
from tests.project.test_layout import MODULES, ROOT


def public_things():
    for package in autograd, autograd.engine, nn:
        for name in sorted(set(package.__all__) - {"Array", "Value"}):  # these are type aliases
            thing = getattr(package, name)
            yield f"{package.__name__}.{name}", thing
            for owner in thing.__mro__ if inspect.isclass(thing) else ():
                for key, member in vars(owner).items():
                    is_ours = owner.__module__.startswith(("autograd", "nn"))
                    is_code = inspect.isfunction(member) or isinstance(member, property)
                    if is_ours and is_code and not key.startswith("_"):
                        yield f"{name}.{key}", getattr(thing, key)


def test_every_public_name_has_a_docstring():
    def has_own(thing):
        if inspect.isclass(thing) or isinstance(thing, autograd.graph.Operation):
            return vars(thing).get("__doc__")
        return inspect.getdoc(thing)

    assert sorted({name for name, thing in public_things() if not has_own(thing)}) == []


@pytest.mark.parametrize(
    "name", sorted(name for name, path in MODULES.items() if ">>> " in path.read_text("utf-8"))
)
def test_the_examples_in_docstrings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(name)
    names = {"np": np, "nn": nn, "autograd": autograd}
    names |= {key: getattr(autograd, key) for key in autograd.__all__} | vars(module)
    tests = doctest.DocTestFinder().find(module, globs=names)
    for op in vars(module).values():
        if (
            isinstance(op, autograd.graph.Operation)
            and getattr(op.forward, "__module__", 0) == name
        ):
            tests += doctest.DocTestFinder().find(op.forward, globs=names)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    results = [runner.run(test) for test in tests]
    assert sum(r.attempted for r in results) and not sum(r.failed for r in results)


EXPRESSIONS = [
    *("a + a", "2 * a", "a / 2", "-a", "a @ a", "a**2", "p * 2", "a.sum()", "a.mean(0)", "a[0]"),
    *("a.T", "a.reshape(-1)", "a.tanh()", "ag.relu(a)", "ag.relu(p)", "ag.sigmoid(a)"),
    *("ag.softmax(a)", "ag.log_softmax(p)", "model(a)", "nn.cross_entropy(model(a), [0])"),
    "nn.mse_loss(a, a)",
]


@pytest.mark.slow
def test_results_have_the_type_tensor():
    need(importlib.util.find_spec("mypy"), "mypy")
    program = [
        "import typing, autograd as ag, nn",
        "a, p, model = ag.Tensor([1.0]), nn.Parameter([1.0]), nn.MLP([1, 2])",
        *(f"typing.assert_type({expression}, ag.Tensor)" for expression in EXPRESSIONS),
    ]
    command = [sys.executable, "-m", "mypy", "--config-file=", "--follow-imports=silent"]
    run = subprocess.run([*command, "-c", "\n".join(program)], cwd=ROOT, capture_output=True)
    assert run.returncode == 0, run.stdout.decode()
