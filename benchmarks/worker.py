"""`python benchmarks/worker.py SECTION ENGINE` takes one measurement and prints it as JSON."""

import importlib.metadata
import json
import sys
from pathlib import Path

if __name__ == "__main__":  # a section's own processes import this file too
    section, engine = sys.argv[1:]
    sys.path.insert(0, str(Path(__file__).parents[1]))
    result = importlib.import_module(f"benchmarks.{section}").measure(engine)
    packages = [name for name in ("numpy", "torch", "jax") if name in sys.modules]
    versions = [f"{name} {importlib.metadata.version(name)}" for name in packages]
    print(json.dumps(result | {"versions": versions}))
