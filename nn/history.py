"""What a training run measured, epoch by epoch."""

import os
from dataclasses import dataclass, field
from typing import Any

from autograd.support.files import as_path, written_whole


@dataclass
class History:
    """One entry for each epoch. The validation lists are empty if there was no validation."""

    loss: list[float] = field(default_factory=list)  # the mean over the epoch's steps
    validation_loss: list[float] = field(default_factory=list)
    validation_accuracy: list[float] = field(default_factory=list)  # for classifiers
    lr: list[float] = field(default_factory=list)  # at the epoch's first step
    seconds: list[float] = field(default_factory=list)
    converged: bool = False
    best_epoch: int | None = None  # with `patience`, the epoch whose weights were kept; from 1

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """Draw the curves, save them if a path is given, and return the matplotlib Figure."""
        try:
            from matplotlib import pyplot
        except ImportError as error:
            raise ImportError("this needs the plot extra: pip install matplotlib") from error
        panels = 2 if self.validation_accuracy else 1
        figure = pyplot.figure(figsize=(5 * panels, 3.6), layout="constrained")
        epochs = range(1, len(self.loss) + 1)
        marker = "o" if len(epochs) <= 30 else None
        losses = figure.add_subplot(1, panels, 1)
        losses.plot(epochs, self.loss, marker=marker, label="training")
        if self.validation_loss:
            losses.plot(epochs, self.validation_loss, marker=marker, label="validation")
        spans_decades = self.loss and 0 < 30 * min(self.loss) < max(self.loss)
        losses.set(ylabel="loss", yscale="log" if spans_decades else "linear")
        losses.legend()
        if self.validation_accuracy:
            accuracy = figure.add_subplot(1, panels, 2, ylabel="validation accuracy (%)")
            accuracy.plot(epochs, [100 * a for a in self.validation_accuracy], "C1", marker=marker)
        for panel in figure.axes:
            panel.set(xlabel="epoch")
            panel.locator_params(axis="x", integer=True, min_n_ticks=1)
            panel.grid(alpha=0.3)
        if path is None:
            return figure
        pyplot.close(figure)
        if isinstance(path, str | os.PathLike):
            path = as_path(path)
            with written_whole(path if path.suffix else path.with_suffix(".png")) as file:
                figure.savefig(file, format=path.suffix[1:] or "png", dpi=120)
        else:  # an open file
            figure.savefig(path, dpi=120)
        return figure
