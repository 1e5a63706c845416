"""The benchmark runner, on made-up times: it resumes, counts every round, and writes the docs."""

import re
import sys

import numpy as np
import pytest

from benchmarks import PUBLISHED, __main__ as runner, peers, programs
from docs.redraw import PAGES


def test_an_interrupted_benchmark_goes_on_and_publishes_all_rounds(tmp_path, monkeypatch):
    page = tmp_path / "README.md"
    page.write_text("before\n<!-- benchmark programs.times -->\nold\n<!-- end -->\nafter\n")
    times = [10, 20, KeyboardInterrupt, 90, 30, 50, 60, 70, 80]

    def measure(section, engine):
        if (time := times.pop(0)) is KeyboardInterrupt:
            raise time
        return {"program": time / 1e3, "first program": 1, "summary program": [[1]], "versions": []}

    monkeypatch.setattr(peers, "measure", measure)
    monkeypatch.setattr(runner, "ROOT", tmp_path)
    monkeypatch.setattr(runner, "SAVED", tmp_path / "saved")
    monkeypatch.setattr(runner.machine, "description", lambda: "a computer")
    monkeypatch.setattr(programs, "PROGRAMS", {"program": (None, 0)})
    options = ["--only", "programs", "--engines", "jax.jit", "--runs", "2", "--write"]
    monkeypatch.setattr(sys, "argv", ["benchmarks", *options])
    with pytest.raises(KeyboardInterrupt):
        runner.main()
    runner.main()
    assert re.fullmatch(r"(?s)before\n.*\*\*25.00\*\* \(10.00-90.00\).*after\n", page.read_text())
    assert "old" not in page.read_text()

    (tmp_path / "nn").mkdir()
    (tmp_path / "nn" / "changed.py").write_text("x = 1")
    runner.main()
    assert "**65.00** (50.00-80.00)" in page.read_text()


def test_the_docs_have_a_place_for_each_table_and_no_other():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    places = set(re.findall(r"^<!-- benchmark (\S+) -->$", text, re.MULTILINE))
    tables = {f"{s}.{make.__name__}" for s in PUBLISHED for make in runner.module_of(s).TABLES}
    assert places == tables | {"method"}


def test_results_that_disagree_make_no_table():
    def result(norm):
        return {f"summary {title}": [[norm, 0.5]] for title in programs.PROGRAMS}

    programs.check_agreement([{"ours": result(1.0), "theirs": result(1.0)}])
    with pytest.raises(SystemExit, match="disagree"):
        programs.check_agreement([{"ours": result(1.0), "theirs": result(1.001)}])


@pytest.mark.slow
@pytest.mark.parametrize("title", programs.PROGRAMS)
def test_the_five_programs_run_as_c_and_give_the_eager_results(title, program):
    program("cc")
    (make, share), engine = programs.PROGRAMS[title], programs.chalkgrad()
    f, *args = make(engine, np.random.default_rng(0))
    fast = engine.compile(f)
    ours, right = (np.array(programs.summary(g(*args))) for g in (fast, f))
    assert fast.source.startswith("#include") and np.all(abs(ours - right) <= share * right[:, :1])
