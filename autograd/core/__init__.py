"""Notices when HIPS autograd was installed over this package, whose folder has the same name.

Its `autograd/__init__.py` then replaces ours, and starts by importing its `core.py`. Python
prefers a folder to a file of the same name, so this runs in its place.
"""

import autograd

if not hasattr(autograd, "Tensor"):
    raise ImportError(
        "HIPS autograd was installed over chalkgrad, and their files are now mixed. Run\n"
        "  pip uninstall -y autograd chalkgrad\n"
        "  pip install ./chalkgrad    (give the folder, wheel or URL that it came from)\n"
        "Packages that need HIPS autograd run on chalkgrad: install them with --no-deps."
    )
