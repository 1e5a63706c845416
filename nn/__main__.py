"""The command line: `python -m nn train`."""

import argparse
import functools
import io
import sys
from pathlib import Path
from typing import NoReturn

import numpy as np

import autograd
import nn
from nn.files import check_writable
from nn.history import import_pyplot
from nn.layers import ACTIVATIONS


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see {self.prog} --help)\n")


def make_parser() -> Parser:
    parser = Parser(prog="python -m nn")
    train = parser.add_subparsers(dest="command", required=True).add_parser(
        "train",
        help="train an MLP on images of digits",
        description="Train an MLP by minibatch SGD with a cosine schedule, then test it.",
    )

    def option(name: str, help: str, **details: object) -> None:
        default = details.get("default")
        suffix = "" if default is None else f" (default: {np.ravel(default)[0]})"  # type: ignore[call-overload]
        train.add_argument(name, help=help + suffix, **details)  # type: ignore[arg-type]

    option(
        "data", "digits, mnist, a folder of MNIST files, or mnist.npz", nargs="?", default="digits"
    )
    option(
        "--hidden",
        "hidden layer sizes; none for logistic regression",
        type=int,
        nargs="*",
        default=[128],
        metavar="N",
    )
    option("--activation", "between the layers", choices=list(ACTIVATIONS), default="relu")
    option(
        "--epochs",
        "passes over the data (default: 10, or enough for 1,000 steps, up to 100)",
        type=int,
    )
    option("--batch-size", "examples in a step", type=int, default=128)
    option("--lr", "learning rate at the start", type=float, default=0.1)
    option("--momentum", "share of the last step that carries on", type=float, default=0.9)
    option("--weight-decay", "L2 penalty", type=float, default=0.0)
    option("--dropout", "share of hidden units dropped", type=float, default=0.0)
    option(
        "--label-smoothing", "share of each target spread over all classes", type=float, default=0.0
    )
    option(
        "--validation",
        "share of the training images to hold out and report on",
        type=float,
        metavar="SHARE",
    )
    option("--seed", "for the weights, the order and dropout", type=int, default=0)
    option("--save", "write the weights to this .npz", type=Path, metavar="FILE")
    option("--plot", "draw the loss curve to this image", type=Path, metavar="FILE")
    option("--check", "check the model's gradients first", action="store_true")
    option("--explain", "print the derivation of the loss first", action="store_true")
    option("--eager", "do not compile the training step", action="store_true")
    return parser


def check_arguments(args: argparse.Namespace) -> None:
    """Find the mistakes that would otherwise show only after the data is loaded or trained on."""
    for name, least in (("epochs", 1), ("batch_size", 1), ("seed", 0)):
        if (value := getattr(args, name)) is not None and value < least:
            raise ValueError(f"--{name.replace('_', '-')} must be at least {least}, not {value}")
    for name in ("dropout", "momentum"):
        if not 0 <= (value := getattr(args, name)) < 1:
            raise ValueError(f"--{name} must be from 0 to just under 1, not {value}")
    if args.dropout and not args.hidden:
        raise ValueError("--dropout acts on hidden layers, and --hidden gives none")
    for path in filter(None, (args.save, args.plot)):
        check_writable(path)
    if args.plot:
        formats = (
            import_pyplot().matplotlib.backend_bases.FigureCanvasBase.get_supported_filetypes()
        )
        if args.plot.suffix[1:].lower() not in formats:
            raise ValueError(f"--plot needs an image name such as loss.png, not {args.plot}")


def train(args: argparse.Namespace) -> None:
    check_arguments(args)
    x, y, x_test, y_test = nn.load_dataset(args.data)
    sizes = [x.shape[1], *args.hidden, int(max(y.max(), y_test.max())) + 1]
    rng = np.random.default_rng(args.seed)
    model = nn.MLP(sizes, args.activation, args.dropout, rng=rng)
    optimizer = nn.SGD(model.parameters(), args.lr, args.momentum, weight_decay=args.weight_decay)
    loss = functools.partial(nn.cross_entropy, label_smoothing=args.label_smoothing)
    print(f"data: {len(x):,} training and {len(x_test):,} test images")
    print(f"model: nn.MLP({sizes}, activation={args.activation!r}, dropout={args.dropout})")

    model.eval()  # without dropout, so that looking at the model does not change the run
    if args.explain:
        print(f"\n{autograd.explain(loss(model(x[: args.batch_size]), y[: args.batch_size]))}\n")
    if args.check:
        report = autograd.gradcheck(
            lambda: loss(model(x[:16]), y[:16]), wrt=dict(model.named_parameters())
        )
        print(f"{report}\n")
        if not report.ok:
            raise ValueError(f"the gradient check came out {report.status}, so nothing was trained")

    sys.stdout.flush()
    history = nn.fit(
        model,
        x,
        y,
        loss=loss,
        optimizer=optimizer,
        epochs=args.epochs or min(max(10, 1000 * args.batch_size // len(x)), 100),
        batch_size=args.batch_size,
        validation=args.validation,
        schedule="cosine",
        rng=rng,
        progress=sys.stderr.isatty(),
        compile=not args.eager,
    )
    print(
        f"trained {len(history.loss)} epochs in {sum(history.seconds):.1f} s, "
        f"to a loss of {history.loss[-1]:.4f}"
    )
    if args.save:
        nn.save(model, args.save)
        print(f"saved the weights to {args.save}")
    if args.plot:
        history.plot(args.plot)
        print(f"saved the plot to {args.plot}")
    if history.validation_accuracy:
        print(f"validation accuracy: {history.validation_accuracy[-1]:.2%}")
    print(f"test accuracy: {nn.accuracy(model, x_test, y_test):.2%}")


def main(argv: list[str] | None = None) -> int:
    args = make_parser().parse_args(argv)
    try:
        train(args)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    except (ValueError, OSError, ImportError, MemoryError, nn.DivergenceError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # derivations are full of ∂ and ⊙
    sys.exit(main())
