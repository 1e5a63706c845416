"""Compare chalkgrad with its peers, and print the tables as Markdown.

Each section is saved as it ends, and the same command goes on from there. Saved results are
dropped when the source or the machine has changed.
"""

import argparse
import hashlib
import importlib
import json
import os
import re
import sys
import time

from benchmarks import PUBLISHED, SECTIONS, machine, peers
from benchmarks.peers import ROOT

SAVED = ROOT / "build" / "benchmarks"
# A page marks the place of a table with the names of its section and its function.
PLACE = r"(<!-- benchmark {} -->\n).*?(<!-- end -->)"


def module_of(section):
    return importlib.import_module(f"benchmarks.{section}")


def conditions(section, engines):
    """What saved results must share with new ones, to be counted together with them."""
    files = [*ROOT.glob("autograd/**/*.[pch]*"), *ROOT.glob("nn/**/*.py")]
    files += ROOT.glob(f"benchmarks/{section}*.py")
    source = b"".join(file.read_bytes() for file in sorted(files) if file.suffix != ".pyc")
    digest = hashlib.sha256(source).hexdigest()
    return {"source": digest, "machine": machine.description(), "engines": engines}


def load(section):
    file = SAVED / f"{section}.json"
    return json.loads(file.read_text()) if file.exists() else {"conditions": None, "runs": []}


def save(section, saved):
    SAVED.mkdir(parents=True, exist_ok=True)
    unfinished = SAVED / f"{section}.unfinished"
    unfinished.write_text(json.dumps(saved))
    unfinished.replace(SAVED / f"{section}.json")


def complete(section, runs, chosen_engines):
    """Measure until the section has this many runs."""
    module, saved = module_of(section), load(section)
    engines = [e for e in module.ENGINES if not chosen_engines or e in chosen_engines]
    if saved["conditions"] != (now := conditions(section, engines)):
        saved = {"conditions": now, "runs": []}
    while engines and len(saved["runs"]) < runs:
        start, rounds = time.perf_counter(), []
        count, slow = getattr(module, "ROUNDS", 1), getattr(module, "ONCE_A_RUN", ())
        for i in range(count):
            present = [engine for engine in engines if i == 0 or engine not in slow]
            is_reversed = (len(saved["runs"]) * count + i) % 2
            order = present[::-1] if is_reversed else present
            results = {engine: peers.measure(section, engine) for engine in order}
            rounds.append({engine: results[engine] for engine in present})
        saved["runs"].append(rounds)
        save(section, saved)
        seconds = time.perf_counter() - start
        print(f"{section}: run {len(saved['runs'])} took {seconds:.0f} s", file=sys.stderr)


def rounds_of(section):
    return [results for run in load(section)["runs"] for results in run]


def tables_of(section):
    rounds = rounds_of(section)
    makers = module_of(section).TABLES if rounds else []
    return {f"{section}.{make.__name__}": make(rounds) for make in makers}


def method():
    """Where the saved results were measured, with which packages, and in how many rounds."""
    machines, versions, counts = set(), set(), []
    for section in filter(rounds_of, PUBLISHED):
        saved, rounds = load(section), rounds_of(section)
        machines.add(saved["conditions"]["machine"])
        versions.update(v for results in rounds for r in results.values() for v in r["versions"])
        counts.append(f"{section} {len(saved['runs'])} ({len(rounds)})")
    return (
        f"Measured on: {' and '.join(sorted(machines))}; {', '.join(sorted(versions))}. "
        f"Runs (and rounds in all): {', '.join(counts)}."
    )


def write(tables):
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        text = page.read_text("utf-8")
        for name, table in tables.items():
            place = re.compile(PLACE.format(re.escape(name)), re.DOTALL)
            text = place.sub(lambda marks, table=table: f"{marks[1]}{table}\n{marks[2]}", text)
        page.write_text(text, "utf-8")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=PUBLISHED)
    parser.add_argument("--engines", nargs="+", help="leave out all other engines")
    parser.add_argument(
        "--runs", "--rounds", type=int, default=3, help="default 3; 0 shows what is saved"
    )
    parser.add_argument("--fresh", action="store_true", help="drop these sections' saved results")
    parser.add_argument("--mnist", help="a folder of MNIST files; by default, download")
    parser.add_argument("--write", action="store_true", help="put the results into the docs")
    parser.add_argument("--chart", help="draw the steps' speeds to this image")
    args = parser.parse_args()
    known = {engine for section in args.only for engine in module_of(section).ENGINES}
    if unknown := set(args.engines or ()) - known:
        parser.error(f"no engine is named {sorted(unknown)}: choose from {sorted(known)}")
    if args.mnist:
        os.environ["CHALKGRAD_MNIST"] = args.mnist
    if args.fresh:
        for section in args.only:
            (SAVED / f"{section}.json").unlink(missing_ok=True)

    # A whole run ends before the next begins, so a noisy minute cannot spoil all of one section.
    for runs in range(1, args.runs + 1):
        for section in args.only:
            complete(section, runs, args.engines)

    tables = {"method": method()}
    for section in args.only:
        tables |= tables_of(section)
    print(*tables.values(), sep="\n\n")
    if args.write:
        write(tables)
    chart = args.chart or args.write and ROOT / "docs" / "figures" / "speed.png"
    if chart and "steps" in args.only and rounds_of("steps"):
        module_of("steps").chart(rounds_of("steps"), chart)


if __name__ == "__main__":
    main()
