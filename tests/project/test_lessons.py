"""The lessons: their exercises can be solved, and they run as notebooks."""

import importlib.util
import os
import re
import subprocess
import sys

import pytest

from docs.redraw import DOCS, EXAMPLE, with_fresh_output
from tests.conftest import need

LESSONS = sorted((DOCS / "lessons").glob("*.md"))
# For each lesson: what the student replaces in its exercise, and with what.
SOLUTIONS = {
    "0": ("(a, 1.0)", "(a, out * (1 - out))"),
    "1": ("square=None, h=None, x=None", "square=6, h='square + 2 h dsquare', x=216"),
    "2": ("s=None, W=None", "s=[0.33, 0.33, -0.67], W='ds xᵀ'"),
    "3": ("a=None, W=None, x=None", "a='dh * (a > 0)', W='outer(da, x)', x='W.T @ da'"),
    "4": ("w=None", "w=[5, -2]"),
    "5": ("x: g)", "x: g * (1 - x**2) / (1 + x**2) ** 2)"),
    "6": ("x=None", "x=[1, -1, 0, 0]"),
    "7": (
        "h2=None, h1=None, w=None",
        "h2='h2', h1='w (1 - h2²) dh2 + h1', w='h1 (1 - h2²) dh2 + h0 (1 - h1²) dh1'",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_the_exercise_marks_itself(lesson, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, exercise = lesson.read_text("utf-8").split("## Exercise\n")
    is_right = re.compile(r"```text\n(All right|correct)")
    assert not is_right.search(exercise)
    solved = with_fresh_output(
        text + "## Exercise\n" + exercise.replace(*SOLUTIONS[lesson.name[0]])
    )
    assert is_right.search(solved.split("## Exercise\n")[1])


def test_the_first_lesson_has_a_small_engine_whose_usual_mistake_is_caught():
    page = LESSONS[0].read_text("utf-8")
    blocks = [code for code, _ in EXAMPLE.findall(page.split("## Step 4")[0])]
    assert "".join(blocks).count("\n") < 100
    mistaken = page.split("## Step 5")[0].replace("source.grad +=", "source.grad =")
    assert "Gradient check: wrong" in with_fresh_output(mistaken)


@pytest.fixture(scope="module")
def notebooks(tmp_path_factory):
    for package in ("jupytext", "nbclient", "ipykernel"):
        need(importlib.util.find_spec(package), "the notebooks extra")
    folder = tmp_path_factory.mktemp("notebooks")
    subprocess.run([sys.executable, "-m", "docs.notebooks", folder], cwd=DOCS.parent, check=True)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_the_notebook_runs_in_a_kernel_without_dot(lesson, notebooks, tmp_path):
    import nbclient
    import nbformat

    notebook = nbformat.read(notebooks / f"{lesson.stem}.ipynb", 4)
    nbformat.validate(notebook)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert len(code) == len(EXAMPLE.findall(lesson.read_text("utf-8")))
    environment = os.environ | {
        "PATH": os.path.dirname(sys.executable),
        "IPYTHONDIR": str(tmp_path),
    }
    environment |= {"PYTHONPATH": str(DOCS.parent), "MPLBACKEND": "inline"}
    client = nbclient.NotebookClient(notebook, resources={"metadata": {"path": str(tmp_path)}})
    client.execute(env=environment)

    for cell in code:
        forms = {form for output in cell.outputs for form in output.get("data", ())}
        printed = "".join(output.get("text", "") for output in cell.outputs)
        assert not any(output.get("name") == "stderr" for output in cell.outputs), printed
        assert "display(" not in cell.source or forms & {"text/markdown", "text/html"}
        assert "savefig(" not in cell.source or "image/png" in forms
        assert "draw(" not in cell.source or "install graphviz" in printed
    assert code[-1].outputs
