"""Run one submission and ask the questions about it, in a process of its own.

The work is done in steps: each top-level statement of the student's files, then each question. A
log says when each step begins and ends. So if the process dies, a new one can skip that one step.
"""

import ast
import faulthandler
import json
import linecache
import os
import re
import runpy
import shutil
import sys
import traceback
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from textwrap import dedent
from types import ModuleType
from typing import Any

import numpy as np

from autograd import Report

# How a step ended: its credit, its feedback, and its mistake in words that fit any student.
Outcome = tuple[float, str, str]
START = "Opening the submission"  # the step that holds all the others
SUFFIXES = (".py", ".ipynb")
IGNORED = re.compile(r"(^|[/\\])(\.|__MACOSX|__pycache__|site-packages)")  # in a path
# The name that a statement defines: by def, class, `f = lambda` or `f = call()`, but not `f = a.f`.
DEFINED = re.compile(r"(?m)^(?:def |class |(?=\w+ = (?:lambda|.*\)$)))(\w+)")
# A notebook's `%time`, `!ls`, `files = !ls`, `?len` or `len?`, with any lines that continue it.
MAGIC = re.compile(r"^([ \t]*)(([\w, ]+= *)?[%!]|\?|[\w.*]+\?)(.*\\\r?\n)*.*")


def load_questions(assignment: Path) -> dict[str, Any]:
    """The assignment's functions `question_NAME`, by NAME."""
    names = runpy.run_path(str(assignment))
    return {n[9:]: f for n, f in names.items() if n.startswith("question_") and callable(f)}


class Worker:
    """Works in an empty folder, and writes a line of JSON to `.steps` there for each event."""

    def __init__(self, folder: Path, skipped: set[str], options: Namespace) -> None:
        self.folder, self.skipped, self.options = folder, skipped, options
        self.namespaces: dict[str, dict[str, Any]] = {}  # by the file's name
        self.definitions: dict[int, str] = {}  # the code of each function and class, by its id

    def run(self, submission: Path) -> None:
        for stream in range(3):  # input() finds nothing to read, and output is dropped
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        sys.stdout = sys.stderr = open(os.devnull, "w", errors="replace")  # noqa: SIM115
        if sys.platform != "win32":
            os.setsid()  # so that its child processes can be ended with it
        if sys.platform == "linux":
            import resource

            resource.setrlimit(resource.RLIMIT_DATA, (self.options.memory * 2**20,) * 2)
        self.log = (self.folder / ".steps").open("w", buffering=1)
        # Reports and hints quote lines from linecache. The course's own may hold the answers.
        for path in map(str, self.options.assignment.parent.glob("*.py")):
            linecache.cache[path] = (0, None, [], path)
        self.attempt(START, self.mark, submission, load_questions(self.options.assignment))

    def attempt(self, step: str, action: Callable[..., Outcome | None], *arguments: Any) -> None:
        if step not in self.skipped:
            self.note(step, None)
            try:
                self.note(step, action(*arguments) or (1, "", ""))
            except BaseException as error:  # also sys.exit()
                self.note(step, _failure(error, self.folder))

    def note(self, step: str, outcome: Outcome | None) -> None:
        self.log.write(json.dumps([step, outcome]) + "\n")
        # This timer is a thread in C, so it also ends a process that is stuck inside NumPy.
        faulthandler.dump_traceback_later(self.options.timeout, exit=True, file=self.log)

    def mark(self, submission: Path, questions: dict[str, Any]) -> None:
        # The code runs in a copy, so the files that it writes reach nobody else.
        if submission.is_dir():
            with suppress(shutil.Error):  # raised at the end, for files such as a broken link
                shutil.copytree(submission, self.folder, dirs_exist_ok=True)
        else:
            shutil.copy(submission, self.folder)
        os.chdir(self.folder)
        code = self.load_files()
        for name, question in questions.items():
            self.attempt(name, _ask, question, code)

    def load_files(self) -> ModuleType:
        """Run all the files in the folder, and give a module that has the names of them all."""
        paths = [path for path in sorted(Path().rglob("*")) if not IGNORED.search(str(path))]
        files = {str(path): path.resolve() for path in paths if path.suffix.lower() in SUFFIXES}
        if len(files) > 1:  # they may import each other
            sys.path[:0] = [str(path.resolve()) for path in (Path(), *paths) if path.is_dir()]
        for number, (file, path) in enumerate(files.items()):
            if (self.options.assignment.parent / path.name).exists():
                sys.modules.pop(path.stem, None)  # the assignment's helper of the same name
            # The file's own name could be that of a library, so the module gets another.
            module = sys.modules[f"submission_{number}"] = ModuleType(f"submission_{number}")
            # With a __path__, it can also say `from .helper import f`.
            vars(module).update(__file__=str(path), __path__=[str(path.parent)])
            self.attempt(file, self.run_file, file, self.namespaces.setdefault(file, vars(module)))
        code = module if len(files) == 1 else ModuleType("submission")
        vars(code)["__getattr__"] = self.find  # Python calls it for a name that the module lacks
        return code

    def find(self, name: str) -> object:
        """What a name means. If several files define it, they must do so with the same code."""
        found = {file: names[name] for file, names in self.namespaces.items() if name in names}
        found = {file: x for file, x in found.items() if id(x) in self.definitions} or found
        if len({self.definitions.get(id(x)) or repr(x) for x in found.values()}) == 1:
            return found.popitem()[1]
        raise AttributeError(f"{name} differs in {list(found)}" if found else f"{name} is missing")

    def run_file(self, file: str, names: dict[str, Any]) -> None:
        path = self.folder / file
        text = path.read_text(json.detect_encoding(path.read_bytes()), errors="replace")
        if path.suffix.lower() == ".py":
            return self.run_source(text, file, names)
        for number, cell in enumerate(json.loads(text)["cells"], 1):
            source, place = "".join(cell["source"]), f"{file}, cell {number}"
            # After most cell magics, such as %%bash, the cell is not Python.
            if cell["cell_type"] == "code" and not re.match(r"\s*%%(?!time|capture)", source):
                self.attempt(place, self.run_source, dedent(source), place, names)

    def run_source(self, source: str, place: str, names: dict[str, Any]) -> None:
        # Tracebacks and the checker's hints look for the student's lines in linecache.
        linecache.cache[place] = (0, None, source.splitlines(keepends=True), place)
        try:
            statements = ast.parse(source, place).body
        except SyntaxError as error:  # a line is a magic only if Python cannot read it
            *before, rest = source.split("\n", (error.lineno or 1) - 1)
            if not MAGIC.match(rest):
                raise
            return self.run_source("\n".join([*before, MAGIC.sub(r"\1pass", rest)]), place, names)
        future = [s for s in statements if getattr(s, "module", None) == "__future__"]
        for statement in statements:
            code = compile(ast.Module([*future, statement], []), place, "exec")
            self.attempt(f"{place}, line {statement.lineno}", exec, code, names)
            for value in filter(callable, map(names.get, DEFINED.findall(ast.unparse(statement)))):
                self.definitions[id(value)] = ast.dump(statement)


def _ask(question: Callable[[ModuleType], Any], code: ModuleType) -> Outcome:
    np.random.seed(0)
    if isinstance(result := question(code), Report):
        hints = [f"{name}: {f.hint}" for name, f in result.inputs.items() if f.hint]
        return float(result.ok), str(result), [*hints, *result.notes, result.status][0]
    credit = getattr(result, "credit", result)
    if not isinstance(credit, int | float | np.number | np.bool_) or not 0 <= credit <= 1:
        raise ValueError(f"the question gave {result!r:.60}, which is not a mark from 0 to 1")
    return float(credit), "" if credit is result else str(result), "not fully right"


def _failure(error: BaseException, folder: Path) -> Outcome:
    """Show only the student's own lines, because those of the assignment may hold the answers."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if (folder / frame.filename).is_relative_to(folder)]
    lines = [*traceback.format_list(own[-3:]), *traceback.format_exception_only(error)]
    return 0, "".join(lines)[:5000], f"{type(error).__name__}: {error}"[:200]
