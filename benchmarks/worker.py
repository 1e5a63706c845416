"""`python benchmarks/worker.py SECTION ENGINE` takes one measurement and prints it as JSON."""

import importlib.metadata
import json
import sys
from pathlib import Path

section, engine = sys.argv[1:]
# HIPS autograd has the same import name as ours, so there the installed packages come first.
sys.path.insert(len(sys.path) if "HIPS" in engine else 0, str(Path(__file__).parents[1]))
result = importlib.import_module(f"benchmarks.{section}").measure(engine)
packages = [name for name in ("numpy", "torch", "jax", "mygrad") if name in sys.modules]
packages += ["autograd"] * ("HIPS" in engine)
versions = [f"{name} {importlib.metadata.version(name)}" for name in packages]
print(json.dumps(result | {"versions": versions}))
