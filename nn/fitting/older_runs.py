"""Resume a run from version 0.1, which read some data in another way.

It counted every row once for "balanced" and for the mean of the weights, and it held dates as
Python objects. Such a run goes on as it began, so its results do not change.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nn.files.checkpoint import Checkpoint
from nn.fitting.data import Examples, with_weights
from nn.fitting.run import digest_of_data
from nn.module import Module


def as_saved(
    path: Path, model: Module, y: Any, parts: list[Examples], *weights: Any
) -> list[Examples]:
    """The examples in the older form, if that is the form that the checkpoint was made from."""
    classes, older = model.classes_, [replace(part, weighs_all_rows=True) for part in parts]
    if classes is not None and classes.dtype.kind in "OmM" and np.size(y) == len(y):
        categories = np.asarray(getattr(getattr(y, "dtype", None), "categories", ()))
        labels = np.asarray(categories if len(categories) == len(classes) else y, object)
        model.classes_ = labels.flat[np.unique(labels.astype(str), return_index=True)[1]]
    elif all(given is None for given in weights):
        return parts  # the two forms are the same, so do not read the file or the data again
    digest = digest_of_data(model, with_weights(model, older, *weights))
    if digest in str(Checkpoint.read(path).extras.get("run")):
        return older
    model.classes_ = classes
    return parts
