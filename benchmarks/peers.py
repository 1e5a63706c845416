"""Set up the other engines, and run each measurement in a process of its own."""

import importlib.metadata
import importlib.util
import json
import os
import subprocess
import sys
import time
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]
# A word in an engine's name, and the package that the engine needs.
PACKAGES = {"torch": "torch==2.13.0", "jax": "jax"}


def python_for(engine):
    """This Python if it has the engine. If not, one with the engine and the same NumPy."""
    name = next((name for name in PACKAGES if name in engine.lower()), None)
    if name is None or importlib.util.find_spec(name):
        return sys.executable
    folder = ROOT / f".venv-{name}"
    python, ready = folder / "bin" / "python", folder / "installed"
    if not ready.exists():
        print(f"setting up {folder.name}", file=sys.stderr)
        venv.create(folder, with_pip=True)
        packages = [f"numpy=={importlib.metadata.version('numpy')}", "tqdm", PACKAGES[name]]
        subprocess.run([python, "-m", "pip", "install", "-q", *packages], check=True)
        ready.touch()
    return python


def measure(section, engine):
    """The result of `section.measure(engine)`. "wall" is the seconds of the whole process."""
    environment = os.environ | {"PYTHONPATH": ""}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # the peers were byte-compiled by pip
    command = [python_for(engine), "-P", ROOT / "benchmarks" / "worker.py", section, engine]
    start = time.perf_counter()
    output = subprocess.check_output(command, env=environment)
    return json.loads(output.splitlines()[-1]) | {"wall": time.perf_counter() - start}
