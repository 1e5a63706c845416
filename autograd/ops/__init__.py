"""The built-in operations, a family to a file. Importing a family registers it.

Read `elementwise.py` first. `rare/special.py` needs SciPy, so it is imported only when one of
SciPy's ufuncs is used.
"""

import importlib
import pkgutil

for family in pkgutil.walk_packages(__path__, "autograd.ops."):
    if family.name != "autograd.ops.rare.special":
        importlib.import_module(family.name)
