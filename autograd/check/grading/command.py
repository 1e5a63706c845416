"""Find the submissions, give each a process, and write the marks and the feedback."""

import csv
import json
import multiprocessing
import os
import re
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from tqdm.contrib.concurrent import thread_map

from autograd.check.grading.worker import IGNORED, START, SUFFIXES, Outcome, Worker, load_questions

# A name that a spreadsheet would run as a formula, or change: =A1, 007, 1-2 and 1e5, but not 2042.
NOT_TEXT = re.compile(r"\W|(?![1-9]\d{0,10}$)\d[\d\WeE]*$")
DETAILS = re.compile(r" \(line \d+\)|\n.*")  # of a mistake; they differ from student to student
STOPPED = Event()  # by Ctrl-C


def main() -> None:
    parser = ArgumentParser("python -m autograd", description="Mark a class's submissions.")
    parser.add_argument("command", choices=["grade"])
    parser.add_argument("assignment", type=Path, help="a file of functions question_NAME(code)")
    parser.add_argument("submissions", type=Path, help="a folder of files, notebooks or folders")
    parser.add_argument("--out", type=Path, default="marks", help="a folder (default: marks)")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier marks")
    parser.add_argument("--timeout", type=float, default=10, help="seconds a step (default: 10)")
    parser.add_argument("--memory", type=int, default=2048, help="in MB (default: 2048)")
    options = parser.parse_args()
    if not options.assignment.is_file() or not options.submissions.is_dir():
        parser.error(f"{options.assignment} must be a file, and {options.submissions} a folder")
    if options.out.is_file() or (any(options.out.glob("*")) and not options.overwrite):
        parser.error(f"{options.out} is in use. Choose another --out, or add --overwrite")
    if not (0 < options.timeout < 1e6 and options.memory >= 256):
        parser.error("--timeout must be a positive number, and --memory at least 256")
    options.assignment = options.assignment.resolve()
    sys.path.insert(0, str(options.assignment.parent))
    questions, submissions = list(load_questions(options.assignment)), find_submissions(options)
    if not questions or {"submission", "total"} & set(questions):
        parser.error("the assignment needs functions question_NAME; not total or submission")
    options.out.mkdir(parents=True, exist_ok=True)
    write_results(mark_all(submissions, options), questions, options.out)


def find_submissions(options: Namespace) -> dict[str, Path]:
    """By the folder's name or the file's stem. Names that clash keep their suffix."""
    stems, ours = {}, (options.assignment, options.out.resolve())
    for path in sorted(options.submissions.resolve().iterdir()):
        has_code = path.is_dir() or path.suffix.lower() in SUFFIXES
        if has_code and path not in ours and not IGNORED.search(path.name):
            stems[path] = path.name if path.is_dir() else path.stem
        else:
            print(f"Not a submission: {path.name}", file=sys.stderr)
    uses = Counter(name for p in stems for name in {p.name.lower(), stems[p].lower()})
    return {stem if uses[stem.lower()] == 1 else p.name: p for p, stem in stems.items()}


def mark_all(submissions: dict[str, Path], options: Namespace) -> dict[str, dict[str, Outcome]]:
    # Each process gets one core, and no window for a plot.
    os.environ.update(OMP_NUM_THREADS="1", MPLBACKEND="Agg", PYTHONWARNINGS="ignore")
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    # The server imports these once and runs no student's code. Each process is a copy of it.
    multiprocessing.set_start_method("spawn" if sys.platform == "win32" else "forkserver")
    multiprocessing.set_forkserver_preload([__name__, "autograd.check.gradcheck", "numpy.random"])
    signal.signal(signal.SIGINT, lambda *_: STOPPED.set())
    results = thread_map(lambda path: mark(path, options), submissions.values(), max_workers=cores)
    if STOPPED.is_set():
        sys.exit("Stopped. No marks were written.")
    return dict(zip(submissions, results))


def mark(submission: Path, options: Namespace) -> dict[str, Outcome]:
    """The outcome of each step. When a process dies, a new one goes on without the fatal step."""
    outcomes: dict[str, Outcome] = {}
    fatal: dict[str, Outcome] = {}
    while START not in outcomes | fatal and not STOPPED.is_set():
        scratch = TemporaryDirectory(ignore_cleanup_errors=True)
        with scratch as folder, open(Path(folder, ".steps"), "w+") as log:
            worker = Worker(Path(folder).resolve(), set(fatal), options)
            (process := multiprocessing.Process(target=worker.run, args=[submission])).start()
            while process.is_alive() and not STOPPED.is_set():
                process.join(0.1)
            with suppress(OSError, AttributeError):  # nothing of it is left, or this is Windows
                os.killpg(process.pid, signal.SIGKILL)  # type: ignore[arg-type]
            events, timeout, stack = log.read().partition("\nTimeout (")
        steps = {START: None} | dict(map(json.loads, events.splitlines()))
        outcomes = {step: outcome for step, outcome in steps.items() if outcome}
        cause = f"It ran for over {options.timeout:g} seconds." if timeout else "Python crashed."
        own_lines = re.findall(r'\n  File "(?![/<]|\w:).*', stack)  # the others have full paths
        if unfinished := [step for step in steps if step not in outcomes]:
            fatal[unfinished[-1]] = 0, cause + "".join(own_lines[:3]), cause
    return outcomes | fatal


def write_results(results: dict[str, dict[str, Outcome]], questions: list[str], out: Path) -> None:
    rows, mistakes = [["submission", *questions, "total"]], Counter[str]()
    for name, outcomes in results.items():
        credits = [outcomes.get(question, [0])[0] for question in questions]
        marks = [f"{credit:g}" for credit in (*credits, sum(credits))]
        rows.append([f"'{name}" if NOT_TEXT.match(name) else name, *marks])
        lines = [f"{name}: {marks[-1]} of {len(questions)}"]
        for step, (credit, feedback, mistake) in outcomes.items():
            if step in questions:
                lines.append(f"== {step}: {credit:g} of 1\n{feedback}".strip())
                mistakes[f"{step}: {DETAILS.sub('', mistake)}"] += credit < 1
            elif not credit:
                lines.append(f"== {step} failed\n{feedback}".strip())
        (out / f"{name}.txt").write_text("\n\n".join(lines) + "\n", "utf-8", "replace")
    # Excel needs the byte order mark of utf-8-sig to show letters that are not English.
    with open(out / "marks.csv", "w", encoding="utf-8-sig", errors="replace", newline="") as file:
        csv.writer(file).writerows(rows)
    print(f"Marked {len(results)} submissions. The commonest mistakes:")
    for mistake, count in (+mistakes).most_common(10):
        print(f"{count:5}  {mistake}")
