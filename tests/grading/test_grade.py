"""`python -m autograd grade`, run as a lecturer runs it. All the submissions are model-written."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "backprop"
only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

ASSIGNMENT = """
from helper import TWO

def question_double(code):
    return code.double(3) == 3 * TWO  # the answer is 6

def question_square(code):
    return code.square(3) == 9
"""
DOUBLE = "def double(x):\n    return 2 * x\n"
SQUARE = "def square(x):\n    return x * x\n"
RIGHT = DOUBLE + SQUARE


def double_does(line):
    return f"import os, sys\ndef double(x):\n    {line}\n    return 2 * x\n{SQUARE}"


def notebook(*sources):
    cells = [{"cell_type": "code", "source": source.splitlines(True)} for source in sources]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "double = None"}, *cells]})


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def start(folder, *arguments):
    command = [sys.executable, "-m", "autograd", "grade", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.Popen(command, cwd=folder, env=environment, **streams)


def run(folder, *arguments):
    process = start(folder, *arguments)
    printed, errors = process.communicate(timeout=110)
    result = SimpleNamespace(code=process.returncode, printed=printed, errors=errors, folder=folder)
    if not result.code:
        with open(folder / "marks" / "marks.csv", encoding="utf-8-sig", newline="") as file:
            result.header, *rows = csv.reader(file)
        result.marks = {name: [float(mark) for mark in marks] for name, *marks in rows}
        result.feedback = {p.stem: p.read_text("utf-8") for p in folder.glob("marks/*.txt")}
    return result


def prepare(folder, files, assignment=ASSIGNMENT):
    write(folder, {"course/assignment.py": assignment, "course/helper.py": "TWO = 2"})
    write(folder / "class", files)
    return folder, "course/assignment.py", "class"


def grade(folder, files, *options, assignment=ASSIGNMENT):
    result = run(*prepare(folder, files, assignment), *options)
    assert result.code == 0, result.errors
    return result


# Each of these deserves full marks.
FINE = {
    "plain.py": RIGHT,
    "UPPER.PY": RIGHT,
    "Zoë O'Neil, 李 (1).py": RIGHT,
    "bom.py": RIGHT.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf16.py": RIGHT.encode("utf-16"),
    "cp1252.py": f"# Zoë\n{RIGHT}".encode("cp1252"),
    "numpy.py": f"import numpy\nnumpy.ones(1)\n{RIGHT}",
    "fractions.py": f"from fractions import Fraction\n{double_does('Fraction(1)')}",
    "future.py": "from __future__ import annotations\n" + RIGHT.replace("(x)", "(x: Unknown)"),
    "dataclass.py": "import dataclasses, pickle\n@dataclasses.dataclass\nclass A:\n    x: 'int'\n"
    + double_does("pickle.dumps(A(1))"),
    "main_guard.py": f"{RIGHT}if __name__ == '__main__':\n    double = None\n",
    "top_input.py": f"name = input()\n{RIGHT}",
    "top_exit.py": f"{DOUBLE}exit()\n{SQUARE}",
    "top_crash.py": f"{DOUBLE}import os\nos._exit(3)\n{SQUARE}",
    "top_loop.py": f"{DOUBLE}sum(range(10**15))\n{SQUARE}",  # a loop inside C
    "top_import.py": f"import not_installed\n{RIGHT}",
    "flood.py": double_does("print('∂' * 10**7); os.write(2, b'flood' * 10**6)"),
    "tidy.py": double_does("[os.remove(name) for name in os.listdir()]"),
    "magics.ipynb": notebook(
        "%matplotlib inline\n!pip install it's\nfiles = !ls\nlen?\nif True:\n    !ls",
        "%%time\ndef double(x):\n    return (2 * x\n      % 100)",
        'TEXT = """\n%done"""\n' + SQUARE,
        "%%script false\ndouble = None",
        "pip install numpy",
    ).encode("utf-8-sig"),
    "help.ipynb": notebook(f"?len\nnp.*sum*?\n!pip install a \\\n    b\n{RIGHT}"),
    "indented.ipynb": notebook("  def double(x):\n      return 2 * x", f"  # a note\n{SQUARE}"),
    "not_magic.ipynb": notebook(
        f"%time 1\n{DOUBLE}acc = 1\nprint('%f'\n      %acc)", f"{SQUARE}'''\nwhy?'''"
    ),
    "lambdas/layers.py": "double = lambda x: 2 * x\nclass S:\n    __call__ = lambda _, x: x * x\n"
    "square = S()",
    "lambdas/test.py": "from layers import *",
    "helpers_a/main.py": f"from util import K\ndef double(x):\n    return K * x\n{SQUARE}",
    "helpers_a/util.py": "K = 2",
    "helpers_b/main.py": f"from util import *\n{DOUBLE}",
    "helpers_b/util.py": f"K = 7\n{SQUARE}",
    "same_as_course/main.py": f"from helper import own as square\n{DOUBLE}",
    "same_as_course/helper.py": SQUARE.replace("square", "own"),
    "nested/hw 1/lib/layers.py": f"from .tools import K\n{RIGHT.replace('2', 'K')}",
    "nested/hw 1/lib/tools.py": "K = 2",
    "nested/hw 1/try.ipynb": notebook("from lib.layers import double"),
    "nested/.ipynb_checkpoints/old.py": "def double(x):\n    return 0",
    "nested/__MACOSX/._layers.py": b"\0\5\26\7",
    "exported/hw.ipynb": notebook(DOUBLE, SQUARE),
    "exported/hw.py": f"# In[1]:\n{RIGHT}",
    "data.v2/main.py": f"K = int(open('k.txt').read())\n{RIGHT.replace('2', 'K')}",
    "data.v2/k.txt": "2",
    "clash.py": RIGHT,
    "Clash.ipynb": notebook(RIGHT),
    "clash.py.py": RIGHT,
}
# Each of these loses `double` and keeps `square`. The feedback has the words that follow it.
HALF = {
    "missing.py": (SQUARE, "double is missing"),
    "raises.py": (double_does("1 / 0"), 'File "raises.py", line 3, in double\n    1 / 0'),
    "asks.py": (double_does("input()"), "input()"),
    "exits.py": (double_does("sys.exit(0)"), "SystemExit"),
    "aborts.py": (double_does("os._exit(0)"), "Python crashed"),
    "loops.py": (double_does("while True: pass"), 'over 2 seconds.\n  File "loops.py", line 3'),
    "recurses.py": (double_does("double(x)"), "RecursionError"),
    "long_error.py": (double_does("raise ValueError('x' * 10**7)"), "ValueError"),
    "versions/new.py": (RIGHT, "double differs in ['new.py', 'old.py']"),
    "versions/old.py": (RIGHT.replace("2", "3"), ""),
}
NOTHING = {
    "syntax.py": (f"{RIGHT}def (:\n", "SyntaxError"),
    "empty.py": ("", "double is missing"),
    "cut_off.ipynb": (notebook(RIGHT)[:50], "cut_off.ipynb failed"),
    "only_pdf/answers.pdf": ("%PDF", "double is missing"),
}
FORMULAS = ["=1+1", "+1", "-1", "@A1", "007", "1-2", "1e5", "123456789012345678"]
OTHERS = ["index.html", ".DS_Store", "._plain.py", "__MACOSX/plain.py"]


def student(file):
    return (
        file.split("/")[0] if "/" in file or file.lower().startswith("clash") else Path(file).stem
    )


@pytest.fixture(scope="module")
def whole_class(tmp_path_factory):
    files = FINE | {file: content for file, (content, _) in (HALF | NOTHING).items()}
    files |= dict.fromkeys([*OTHERS, "20260042.py", *(f"{name}.py" for name in FORMULAS)], RIGHT)
    result = grade(tmp_path_factory.mktemp("class"), files, "--timeout", 2)
    result.files = files
    return result


def test_files_as_students_save_them_get_full_marks(whole_class):
    for name in map(student, FINE):
        assert whole_class.marks[name] == [1, 1, 2], whole_class.feedback[name]
    assert "top_loop.py, line 3 failed\nIt ran for over 2" in whole_class.feedback["top_loop"]
    failed = [line for line in whole_class.feedback["magics"].split("\n") if "failed" in line]
    assert failed == ["== magics.ipynb, cell 6 failed"]


def test_a_fault_costs_only_what_it_touches_and_the_feedback_names_it(whole_class):
    for cases, marks in (HALF, [0, 1, 1]), (NOTHING, [0, 0, 0]):
        for file, (_, words) in cases.items():
            assert whole_class.marks[student(file)] == marks, file
            assert words in whole_class.feedback[student(file)]


def test_the_table_has_a_row_for_each_student_and_names_stay_text(whole_class):
    assert whole_class.header == ["submission", "double", "square", "total"]
    names = {*map(student, FINE | HALF | NOTHING), "20260042"}
    assert whole_class.marks.keys() == names | {f"'{name}" for name in FORMULAS}
    assert whole_class.feedback.keys() == names | set(FORMULAS)
    assert "Not a submission: index.html" in whole_class.errors


def test_output_is_short_and_does_not_show_the_assignment(whole_class):
    assert len(whole_class.printed) < 2000 and "flood" not in whole_class.errors
    assert "Warning" not in whole_class.errors
    assert all(
        len(text) < 6000 and "answer is" not in text for text in whole_class.feedback.values()
    )
    assert "    5  double: AttributeError: double is missing" in whole_class.printed


def test_submissions_are_left_as_they_were(whole_class):
    folder = whole_class.folder / "class"
    found = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
    assert found == whole_class.files.keys()


def test_one_student_cannot_change_the_marks_of_another(tmp_path):
    meddler = """import os, numpy, helper
assert not os.path.exists("cache.txt") and numpy.pi > 3 and helper.TWO == 2
ok = open("cache.txt", "w")
numpy.pi = helper.TWO = 0
"""
    result = grade(tmp_path, {f"{n}.py": meddler + RIGHT for n in "abcde"})
    assert list(result.marks.values()) == [[1, 1, 2]] * 5
    assert not any("failed" in text for text in result.feedback.values())


@only_on_linux
def test_a_broken_link_costs_nothing_and_reports_do_not_quote_the_assignment(tmp_path):
    assignment = """
import numpy as np
from autograd import gradcheck

def question_tanh(code):
    def back(g, secret):
        return code.back(g) * (1 - secret**2)
    return gradcheck(lambda x: (np.tanh(x), np.tanh(x)), np.arange(3.0), backward=back)
"""
    files = {"stub.py": "def back(g): pass", "wrong.py": "def back(g): return g[[0, 0, 1]]"}
    write(tmp_path / "class", files | {"link/code.txt": "def back(g): return g"})
    (tmp_path / "class/link/python").symlink_to("nowhere")
    (tmp_path / "class/link/main.py").symlink_to("code.txt")
    result = grade(tmp_path, {}, assignment=assignment)
    assert result.marks == {"link": [1, 1], "stub": [0, 0], "wrong": [0, 0]}
    told = result.printed + "".join(result.feedback.values())
    assert "NoneType" in told and "secret" not in told and "assignment.py" not in told


def test_what_a_question_may_return(tmp_path):
    assignment = """
import numpy as np
from autograd import Tensor, explain

def question_derivation(code):
    w = Tensor([1.0, 2.0], requires_grad=True)
    z = 3 * w
    loss = np.sum(z**2)
    return explain(loss).check(z=code.dz, w=code.dw)

def question_share(code): return np.float32(0.25)
def question_numpy_bool(code): return np.True_
def question_random(code): return np.random.rand()
def question_none(code): pass
def question_too_large(code): return 2
def question_nan(code): return np.nan
question_count = 7
"""
    answers = "import numpy\nnumpy.random.seed(5)\ndz = [3, 6]\ndw = [9, 18]"
    result = grade(tmp_path, {"a.py": answers}, assignment=assignment)
    assert result.marks["a"] == pytest.approx([0.5, 0.25, 1, 0.548814, 0, 0, 0, 2.29881])
    assert "First wrong step: z" in result.feedback["a"]
    assert result.feedback["a"].count("not a mark from 0 to 1") == 3


def is_running(pid):
    """A process that has ended, but that nobody has waited for, has no command line."""
    command = Path(f"/proc/{pid}/cmdline")
    return command.exists() and command.read_bytes() != b""


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def starts_a_child(pid_file):
    child = "subprocess.Popen(['sleep', '100']).pid"
    return f"import pathlib, subprocess\npathlib.Path({str(pid_file)!r}).write_text(str({child}))\n"


@pytest.mark.slow
@only_on_linux
def test_memory_is_limited_and_child_processes_are_ended(tmp_path):
    files = {"a.py": double_does("bytearray(700 * 2**20)")}
    files["b.py"] = starts_a_child(tmp_path / "pid") + RIGHT
    result = grade(tmp_path, files, "--memory", 600)
    assert result.marks == {"a": [0, 1, 1], "b": [1, 1, 2]}
    assert "MemoryError" in result.feedback["a"]
    wait_until(lambda: not is_running((tmp_path / "pid").read_text()))


@pytest.mark.slow
@only_on_linux
def test_ctrl_c_ends_everything_and_keeps_the_earlier_marks(tmp_path):
    pid = tmp_path / "pid"
    write(tmp_path, {"marks/marks.csv": "earlier", "pid": ""})
    arguments = prepare(tmp_path, {"a.py": starts_a_child(pid) + "while True: pass"})
    process = start(*arguments, "--timeout", 100, "--overwrite")
    wait_until(pid.read_text)
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate(timeout=60)
    assert process.returncode and "No marks were written" in errors and "Traceback" not in errors
    assert (tmp_path / "marks" / "marks.csv").read_text() == "earlier"
    wait_until(lambda: not is_running(pid.read_text()))


def test_earlier_marks_are_replaced_only_when_asked(tmp_path):
    write(tmp_path, {"marks/marks.csv": "earlier", "marks/notes.txt": "mine"})
    refused = run(*prepare(tmp_path, {"a.py": RIGHT}))
    assert refused.code and "--overwrite" in refused.errors
    assert (tmp_path / "marks" / "marks.csv").read_text() == "earlier"
    result = grade(tmp_path, {}, "--overwrite")
    assert result.marks == {"a": [1, 1, 2]} and result.feedback["notes"] == "mine"


@pytest.mark.parametrize(
    ("assignment", "options", "words"),
    [
        ("def test_relu(code): pass", [], "question_NAME"),
        ("def question_total(code): pass", [], "total"),
        (ASSIGNMENT, ["--timeout", "0"], "--timeout must"),
    ],
    ids=["no questions", "a question named total", "no time"],
)
def test_a_bad_command_is_refused(tmp_path, assignment, options, words):
    result = run(*prepare(tmp_path, {"a.py": RIGHT}, assignment), *options)
    assert result.code and words in result.errors.splitlines()[-1]
    assert "Traceback" not in result.errors and not (tmp_path / "marks").exists()


def test_the_example_gives_what_the_manual_shows(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    manual = (ROOT / "docs" / "grading.md").read_text("utf-8")
    command = next(line for line in manual.splitlines() if line.startswith("python -m autograd"))
    result = run(tmp_path, *command.split()[4:])
    assert (tmp_path / "marks" / "marks.csv").read_text("utf-8-sig") in manual
    for line in result.printed.splitlines():  # up to the hint, whose words are the checker's
        assert ":".join(line.split(":")[:2]) in manual
    assert "Likely slip for b:" in result.feedback["three_slips"]


@pytest.mark.slow
def test_the_starter_file_earns_nothing(tmp_path):
    write(tmp_path, {"class/starter.py": (EXAMPLE / "starter.py").read_bytes()})
    result = run(tmp_path, EXAMPLE / "assignment.py", "class")
    assert result.marks == {"starter": [0] * 6}
    assert result.feedback["starter"].count("NotImplementedError") >= 5
