"""What a training run measured, epoch by epoch."""

import io
import os
from dataclasses import dataclass, field
from pathlib import Path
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
        pyplot = import_pyplot()
        panels = 1 + bool(self.validation_accuracy)
        figure, axes = pyplot.subplots(
            1, panels, figsize=(5 * panels, 3.6), layout="constrained", squeeze=False
        )
        epochs = range(1, len(self.loss) + 1)
        marker = "o" if len(epochs) <= 30 else None
        losses, accuracy = axes[0, 0], axes[0, -1]
        losses.plot(epochs, self.loss, marker=marker, label="training")
        if self.validation_loss:
            losses.plot(epochs, self.validation_loss, marker=marker, label="validation")
        spans_decades = self.loss and 0 < 30 * min(self.loss) < max(self.loss)
        losses.set(ylabel="loss", yscale="log" if spans_decades else "linear")
        losses.legend()
        if self.validation_accuracy:
            accuracy.plot(epochs, [100 * a for a in self.validation_accuracy], "C1", marker=marker)
            accuracy.set(ylabel="validation accuracy (%)")
        for panel in axes[0]:
            panel.set(xlabel="epoch")
            panel.locator_params(axis="x", integer=True, min_n_ticks=1)
            panel.grid(alpha=0.3)
        if path is not None:
            pyplot.close(figure)
            if not isinstance(path, str | os.PathLike):  # an open file
                figure.savefig(path, dpi=120)
                return figure
            path = as_path(path)
            path = path if path.suffix else path.with_suffix(".png")
            image = render(figure, path)
            with written_whole(path) as file:
                file.write(image)
        return figure


def render(figure: Any, path: Path) -> bytes:
    """The image in the format that the path's ending names."""
    image = io.BytesIO()
    try:
        figure.savefig(image, format=path.suffix[1:], dpi=120)
    except Exception as error:  # some formats need another program, and each fails in its own way
        cause = str(error).partition("\n")[0]
        raise ValueError(f"cannot draw {path}: {cause}. Use a name such as loss.png.") from error
    return image.getvalue()


def import_pyplot() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "plotting needs matplotlib (the plot extra): pip install matplotlib"
        ) from error
    return pyplot
