"""Set up the other engines, and run each measurement in a process of its own."""

import json
import os
import subprocess
import sys
import time
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]
ENVIRONMENTS = {
    ".venv-peers": ["numpy>=2.1", "tqdm", "torch==2.13.0", "jax", "mygrad"],
    ".venv-hips": ["autograd"],  # its import name is ours too
}


def python_for(engine):
    name = ".venv-hips" if "HIPS" in engine else ".venv-peers"
    python, ready = ROOT / name / "bin" / "python", ROOT / name / "installed"
    if not ready.exists():
        print(f"setting up {name}", file=sys.stderr)
        venv.create(ROOT / name, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *ENVIRONMENTS[name]], check=True)
        ready.touch()
    return python


def run(engine, *arguments):
    """The JSON that a process prints, and how long it took in all."""
    environment = os.environ | {"PYTHONPATH": "" if "HIPS" in engine else str(ROOT)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # the peers were byte-compiled by pip
    command = [python_for(engine), *map(str, arguments)]
    start = time.perf_counter()
    output = subprocess.check_output(command, cwd=ROOT / "benchmarks", env=environment)
    return json.loads(output) | {"wall": time.perf_counter() - start}


def alternate(engines, rounds, script, *arguments):
    """Each engine's results, round by round. Every other round runs in reverse order."""
    results = {engine: [] for engine in engines}
    for i in range(rounds):
        print(f"{script}: round {i + 1} of {rounds}", file=sys.stderr)
        for engine in list(engines)[:: -1 if i % 2 else 1]:
            results[engine].append(run(engine, script, engine, *arguments))
    return results
