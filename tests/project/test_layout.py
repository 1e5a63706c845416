"""The engine stands alone, the library runs on it, and imports point toward it."""

import ast
import graphlib
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import autograd
from autograd.engine import backprop, graph, rules

ROOT = Path(__file__).parents[2]
ENGINE = ROOT / "autograd" / "engine"
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ("autograd", "nn")
    for path in (ROOT / package).rglob("*.py")
}

# A module may import from its own row and from the rows above it.
LAYERS = [
    ["autograd.engine"],
    ["autograd.graph", "autograd.backprop", "autograd.support", "autograd.tensor"],
    ["autograd.ops"],
    ["autograd.program"],
    ["autograd.transforms"],
    ["autograd"],  # the compiler, explain, the checker, SciPy and HIPS autograd's names
    ["nn"],
]


def imports_of(module):
    """The modules of ours that it imports, also inside functions."""
    path, found = MODULES[module], set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            source = (
                f"autograd.engine.{node.module or ''}".strip(".") if node.level else node.module
            )
            names = (f"{source}.{alias.name}" for alias in node.names)
            found |= {name if name in MODULES else source for name in names}
    return found & MODULES.keys()


def layer_of(module):
    return next(
        i for i, row in enumerate(LAYERS) if any(f"{module}.".startswith(f"{x}.") for x in row)
    )


def test_imports_point_toward_the_engine():
    pairs = [(module, other) for module in MODULES for other in imports_of(module)]
    assert [(a, b) for a, b in pairs if layer_of(b) > layer_of(a)] == []


def test_imports_make_no_circle():
    sorter = graphlib.TopologicalSorter({module: imports_of(module) for module in MODULES})
    assert set(sorter.static_order()) == MODULES.keys()


def test_the_engine_is_as_short_as_the_readme_says():
    lines = sum(len(path.read_text("utf-8").splitlines()) for path in ENGINE.glob("*.py"))
    assert lines <= 450
    assert f"The engine is {lines} lines" in (ROOT / "README.md").read_text("utf-8")


def test_a_copy_of_the_engine_trains_a_network_alone(tmp_path):
    shutil.copytree(ENGINE, tmp_path / "tiny")
    tests = ast.parse((ROOT / "tests/engine/test_engine.py").read_text("utf-8"))
    training = tests.body[-1]
    script = [
        "import sys, numpy as np",
        "before = set(sys.modules)",
        "from tiny import Tensor, exp, log, relu",
        ast.unparse(training),
        f"{training.name}()",
        "new = {name.split('.')[0] for name in set(sys.modules) - before}",
        "print(new & {'autograd', 'nn', 'tqdm', 'scipy'})",
    ]
    run = subprocess.run(
        [sys.executable, "-c", "\n".join(script)], cwd=tmp_path, capture_output=True
    )
    assert run.stdout.strip() == b"set()", run.stderr


def test_the_library_runs_the_engines_own_code():
    called = set()
    a = autograd.Tensor(np.ones((2, 2)), requires_grad=True)
    sys.setprofile(lambda frame, event, arg: called.add(frame.f_code))
    try:
        (a * a @ a).sum().backward()
    finally:
        sys.setprofile(None)
    expected = [
        *(autograd.engine.Tensor.__mul__, graph.Node.compute),
        *(backprop.history, backprop.sweep, backprop.chain_rule, backprop.fit_to_input),
        *(*rules.multiply.rules, *rules.matmul.rules, *rules.total.rules),
    ]
    assert [f for f in expected if f.__code__ not in called] == []
