"""`python benchmarks/worker.py SECTION ENGINE` takes one measurement and prints it as JSON."""

import importlib.metadata
import json
import sys
from pathlib import Path

if __name__ == "__main__":  # a section's own processes import this file too
    section, engine = sys.argv[1:]
    # HIPS autograd has the same import name as ours, so there the installed packages come first.
    sys.path.insert(len(sys.path) if "HIPS" in engine else 0, str(Path(__file__).parents[1]))
    result = importlib.import_module(f"benchmarks.{section}").measure(engine)
    packages = [name for name in ("numpy", "torch", "jax", "mygrad") if name in sys.modules]
    if "HIPS" in engine:
        packages.append("autograd")
    versions = [f"{name} {importlib.metadata.version(name)}" for name in packages]
    print(json.dumps(result | {"versions": versions}))
