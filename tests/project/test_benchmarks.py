"""The benchmark runner, on made-up times: it resumes, counts every round, and writes the docs."""

import re
import sys

import pytest

from benchmarks import SECTIONS, peers
from benchmarks import __main__ as runner
from docs.redraw import PAGES


def test_an_interrupted_benchmark_goes_on_and_publishes_all_rounds(tmp_path, monkeypatch):
    page = tmp_path / "README.md"
    page.write_text("before\n<!-- benchmark imports.times -->\nold\n<!-- end -->\nafter\n")
    times = [10, 20, KeyboardInterrupt, 90, 30, 50, 60, 70, 80]

    def measure(section, engine):
        if (time := times.pop(0)) is KeyboardInterrupt:
            raise time
        return {"ms": time, "versions": []}

    monkeypatch.setattr(peers, "measure", measure)
    monkeypatch.setattr(runner, "ROOT", tmp_path)
    monkeypatch.setattr(runner, "SAVED", tmp_path / "saved")
    monkeypatch.setattr(runner.machine, "description", lambda: "a computer")
    monkeypatch.setattr(runner.module_of("imports"), "ENGINES", ["NumPy alone"])
    monkeypatch.setattr(sys, "argv", ["benchmarks", "--only", "imports", "--runs", "2", "--write"])
    with pytest.raises(KeyboardInterrupt):
        runner.main()
    runner.main()
    assert re.fullmatch(r"(?s)before\n.*\*\*25\*\* \(10-90\).*after\n", page.read_text())
    assert "old" not in page.read_text()

    (tmp_path / "nn").mkdir()
    (tmp_path / "nn" / "changed.py").write_text("x = 1")
    runner.main()
    assert "**65** (50-80)" in page.read_text()


def test_the_docs_have_a_place_for_each_table_and_no_other():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    places = set(re.findall(r"^<!-- benchmark (\S+) -->$", text, re.MULTILINE))
    tables = {f"{s}.{make.__name__}" for s in SECTIONS for make in runner.module_of(s).TABLES}
    assert places - {"steps.headline"} == tables - {"steps.headline"} | {"method"}
