"""`python -m benchmarks`: compare chalkgrad with its peers, and print the tables as Markdown."""

import argparse
import math
from pathlib import Path
from statistics import median

from benchmarks.peers import alternate, run
from benchmarks.steps import ENGINES, WORKLOADS

COMPILED, EAGER, PYTORCH, JAX = "chalkgrad compiled", "chalkgrad eager", "PyTorch eager", "jax.jit"


def table(header, rows):
    for row in (header, ["---"] + ["--:"] * (len(header) - 1), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def middle(rounds, key):
    return median(result[key] for result in rounds)


def steps(args):
    results = alternate(args.engines, args.rounds, "steps.py")
    times = {e: {w: [r[w]["step"] for r in results[e]] for w in WORKLOADS} for e in results}
    for w in WORKLOADS:
        losses = [rounds[0][w]["loss"] for rounds in results.values() if rounds[0][w]["loss"]]
        if not math.isclose(min(losses), max(losses), rel_tol=1e-3):
            raise SystemExit(f"the engines disagree about workload {w}'s loss: {losses}")

    def speedups(engine, peer, w):
        return [theirs / ours for ours, theirs in zip(times[engine][w], times[peer][w])]

    def with_range(ratios):
        return f"**{median(ratios):.2f}** ({min(ratios):.1f}-{max(ratios):.1f})"

    table(
        ["microseconds a step", *WORKLOADS],
        [[e, *(f"{1e6 * median(times[e][w]):,.0f}" for w in WORKLOADS)] for e in times],
    )
    pairs = [(EAGER, PYTORCH), (COMPILED, PYTORCH), (COMPILED, JAX)]
    pairs += [(COMPILED, "jax.jit, tuned"), (COMPILED, "torch.compile")]
    table(
        ["times as fast", *WORKLOADS],
        [
            [f"{e.split()[1]} over {peer}", *(with_range(speedups(e, peer, w)) for w in WORKLOADS)]
            for e, peer in pairs
            if e in times and peer in times
        ],
    )
    table(
        ["milliseconds to compile", *WORKLOADS],
        [
            [
                e,
                *(
                    f"{1e3 * median(r[w]['first'] - r[w]['step'] for r in results[e]):,.0f}"
                    for w in WORKLOADS
                ),
            ]
            for e in (COMPILED, JAX, "torch.compile")
            if e in results
        ],
    )
    if args.chart and PYTORCH in times:
        chart({e: [median(speedups(e, PYTORCH, w)) for w in WORKLOADS] for e in times}, args.chart)


def chart(speedups, path):
    from matplotlib import pyplot

    figure, panels = pyplot.subplots(
        1, len(WORKLOADS), figsize=(12, 3.4), sharey=True, layout="constrained"
    )
    colours = [
        {COMPILED: "#b3400b", EAGER: "#e8955f"}.get(e, "#d5d5d5" if "alone" in e else "#7d8b99")
        for e in speedups
    ]
    for i, (panel, (name, (sizes, batch))) in enumerate(zip(panels, WORKLOADS.items())):
        bars = panel.barh(
            list(speedups), [ratios[i] for ratios in speedups.values()], color=colours
        )
        panel.bar_label(bars, fmt="%.1f", padding=2, fontsize=9)
        panel.set_title(f"{name}: {'-'.join(map(str, sizes))}\nbatch {batch}", fontsize=10)
        panel.set(xticks=[], xmargin=0.2)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel(
        "Speed as a multiple of PyTorch eager (longer is faster; each panel has its own scale)",
        fontsize=10,
    )
    figure.savefig(path, dpi=100)


def scalars(args):
    rows = []
    for length in (100_000, 300_000, 1_000_000):
        ours, theirs = alternate(
            ["chalkgrad", "PyTorch"], args.rounds, "scalars.py", length
        ).values()
        ratio = median(b["us"] / a["us"] for a, b in zip(ours, theirs))
        times = [f"{middle(rounds, 'us'):.1f}" for rounds in (ours, theirs)]
        rows.append(
            [
                f"{length:,}",
                *times,
                f"**{ratio:.2f}**",
                *(f"{middle(r, 'bytes'):.0f}" for r in (ours, theirs)),
            ]
        )
    table(
        ["operations", "our us each", "PyTorch's", "times as fast", "our bytes each", "PyTorch's"],
        rows,
    )


def imports(args):
    modules = {
        "NumPy alone": "numpy",
        "chalkgrad": "autograd, nn",
        "PyTorch": "torch",
        "JAX": "jax",
        "HIPS autograd": "autograd.numpy",
        "MyGrad": "mygrad",
    }
    code = "import time; t = time.perf_counter(); import %s; t = time.perf_counter() - t; "
    code += "import json; print(json.dumps({'s': t}))"
    rounds = [
        {e: run(e, "-c", code % name)["s"] for e, name in modules.items()}
        for _ in range(args.rounds)
    ]
    table(
        ["", *modules],
        [["milliseconds to import", *(f"{1e3 * middle(rounds, e):,.0f}" for e in modules)]],
    )


def mnist(args):
    source = args.mnist if args.mnist == "mnist" else Path(args.mnist).resolve()
    columns = {"accuracy": ".2%", "wall": ".1f", "first": ".2f", "last": ".2f", "MB": ".0f"}
    results = alternate([COMPILED, EAGER, PYTORCH], args.rounds, "mnist.py", source)
    table(
        ["whole run", "test accuracy", "seconds", "first epoch", "last epoch", "peak MB"],
        [
            [e, *(format(middle(rounds, key), form) for key, form in columns.items())]
            for e, rounds in results.items()
        ],
    )


def checker(args):
    results = {
        e: r
        for e, (r,) in alternate(["chalkgrad", "torch.autograd.gradcheck"], 1, "checker.py").items()
    }
    table(
        ["checker", "false alarms", "misses", "seconds"],
        [
            [
                e,
                f"{len(r['alarms'])} of {r['right']}",
                f"{len(r['misses'])} of {r['wrong']}",
                f"{r['seconds']:.1f}",
            ]
            for e, r in results.items()
        ],
    )
    for engine, result in results.items():
        print(
            *(
                f"{engine} {kind}: {'; '.join(result[kind]) or 'none'}"
                for kind in ("alarms", "misses")
            ),
            sep="\n",
        )


PARTS = {part.__name__: part for part in (steps, scalars, imports, mnist, checker)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--mnist", default="mnist", help="a folder of MNIST files; by default, download"
    )
    parser.add_argument("--chart", help="draw the steps' speeds to this image")
    arguments = parser.parse_args()
    for name in arguments.only:
        PARTS[name](arguments)
