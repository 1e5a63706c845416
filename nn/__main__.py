"""The command line: `python -m nn train` and `python -m nn evaluate`."""

import argparse
import functools
import io
import os
import sys
import tempfile
from typing import Any, NoReturn

import numpy as np

import autograd
import nn
from autograd import Array
from autograd.support.files import as_path, check_writable
from nn.augment import Augment, as_images
from nn.datasets import dataset_files
from nn.files.checkpoint import Checkpoint
from nn.fitting.loop import SCHEDULES
from nn.layers import ACTIVATIONS

DATA = "digits, mnist, a folder of MNIST files, or an .npz like mnist.npz"

# Moved and bent images are harder to fit and to overfit, so they are trained more boldly.
DEFAULTS = {  # for plain images, and with --shift or --distort
    "lr": (0.1, 0.3),
    "weight_decay": (0.0, 3e-5),
    "warmup": (0.0, 0.05),
    "nesterov": (False, True),
    "schedule": ("cosine", "linear"),
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see {self.prog} --help)\n")


def share(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise argparse.ArgumentTypeError(f"must be from 0 to just under 1, not {text}")
    return float(text)


def count(text: str, least: int = 1) -> int:
    if int(text) < least:
        raise argparse.ArgumentTypeError(f"must be at least {least}, not {text}")
    return int(text)


def make_parser() -> Parser:
    parser = Parser(prog="python -m nn")
    commands = parser.add_subparsers(dest="command", required=True)
    summary = "train an MLP on images by minibatch SGD, then test it"
    train = commands.add_parser("train", help=summary, description=summary)
    evaluate = commands.add_parser("evaluate", help="test a saved model on a data set")
    evaluate.add_argument("model", help="a file from --save or nn.save", type=as_path)
    evaluate.add_argument("data", help=f"{DATA} (default: digits)", nargs="?", default="digits")
    evaluate.add_argument("--activation", help="for a format 1 file", choices=list(ACTIVATIONS))

    def option(name: str, help: str, **details: Any) -> None:
        if (key := name[2:].replace("-", "_")) in DEFAULTS:
            help += " (default: {}; {} with --shift or --distort)".format(*DEFAULTS[key])
        elif "default" in details:
            help += f" (default: {np.ravel(details['default'])[0]})"
        train.add_argument(name, help=help, **details)

    option("data", DATA, nargs="?", default="digits")
    option("--hidden", "hidden layer sizes", type=int, nargs="*", default=[128], metavar="N")
    option("--activation", "between the layers", choices=list(ACTIVATIONS), default="relu")
    option("--epochs", "passes (default: 10, or up to 100 to reach 1,000 steps)", type=count)
    option("--batch-size", "examples in a step", type=count, default=128)
    option("--lr", "the highest learning rate", type=float)
    option("--schedule", "how the learning rate falls", choices=["cosine", "linear", "constant"])
    option("--warmup", "share of the run in which the rate rises", type=share, metavar="SHARE")
    option("--momentum", "share of the last step that carries on", type=share, default=0.9)
    option("--nesterov", "use Nesterov's momentum", action=argparse.BooleanOptionalAction)
    option("--weight-decay", "L2 penalty", type=float)
    option("--dropout", "share of hidden units dropped", type=share, default=0.0)
    option("--label-smoothing", "share spread over all classes", type=float, default=0.0)
    from_0 = functools.partial(count, least=0)
    option("--shift", "move each training image by up to N pixels", type=from_0, metavar="N")
    option("--distort", "rotate, stretch and bend each training image", action="store_true")
    option("--validation", "share of the training images to hold out", type=share, metavar="SHARE")
    option("--seed", "for the weights, the order, dropout and shifts", type=from_0, default=0)
    option("--save", "write the run to this .npz after each epoch", type=as_path, metavar="FILE")
    resume = "go on from the file of --save, or from FILE, if it exists"
    option("--resume", resume, type=as_path, nargs="?", const=True, metavar="FILE")
    option("--overwrite", "let --save replace a file", action="store_true")
    option("--plot", "draw the loss curve to this image", type=as_path, metavar="FILE")
    option("--check", "check the model's gradients first", action="store_true")
    option("--explain", "print the derivation of the loss first", action="store_true")
    backend = "what the step is compiled to (default: native if there is a C compiler)"
    option("--backend", backend, choices=["native", "numpy"])
    option("--eager", "run uncompiled", dest="backend", action="store_const", const="eager")
    return parser


def complete_arguments(args: argparse.Namespace) -> None:
    """Fill in the arguments that depend on others."""
    if not args.momentum:  # then Nesterov's form cannot be the default
        args.nesterov = bool(args.nesterov)
    for name, (plain, augmented) in DEFAULTS.items():
        if getattr(args, name) is None:
            setattr(args, name, augmented if args.shift or args.distort else plain)
    args.save = args.save or (None if args.resume is True else args.resume)


def check_arguments(args: argparse.Namespace) -> None:
    """Find the mistakes that would otherwise show only after the data is loaded or trained on."""
    if args.resume and (not args.save or args.resume not in (True, args.save)):
        raise ValueError("--resume needs one file, as in --save FILE --resume")
    if args.dropout and not args.hidden:
        raise ValueError("--dropout acts on hidden layers, and --hidden gives none")
    taken = {os.path.realpath(path): "the data set" for path in dataset_files(args.data)}
    for flag, path in ("--save", args.save), ("--plot", args.plot):
        if path:
            check_writable(path)
            if (owner := taken.setdefault(os.path.realpath(path), flag)) != flag:
                raise ValueError(f"{flag} {path} would overwrite {owner}: choose another name")
    if args.save and args.save.exists() and not (args.resume or args.overwrite):
        raise ValueError(f"{args.save} exists: add --resume to go on, or --overwrite to replace it")
    if args.plot and not args.plot.suffix:
        raise ValueError(f"--plot needs an image name such as loss.png, not {args.plot}")
    if args.plot:
        with tempfile.TemporaryDirectory() as folder:
            try:
                nn.History(loss=[1.0]).plot(os.path.join(folder, args.plot.name))
            except Exception as error:  # some formats need another program, such as LaTeX
                cause = str(error).partition("\n")[0]
                raise ValueError(f"cannot draw --plot {args.plot}: {cause}") from None


def say(text: object) -> None:
    """Print. If the reader has gone, as after `| head`, go on in silence, so files are saved."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def best_backend() -> str:
    try:
        autograd.compile(np.sum, backend="native")
    except RuntimeError:  # there is no C compiler
        return "numpy"
    return "native"


def choose_augment(args: argparse.Namespace, images: Array) -> Augment | None:
    if not (args.shift or args.distort):
        return None
    height, width = as_images(images).shape[2:]
    if (args.shift or 0) >= min(height, width):
        raise ValueError(f"--shift {args.shift} is too far for images of {height} by {width}")
    pixels = {} if args.shift is None else {"pixels": args.shift}
    change = nn.random_distortion if args.distort else nn.random_shift
    return functools.partial(on_rows, change, images.shape[1:], **pixels)


def on_rows(change: Any, shape: tuple[int, ...], x: Array, rng: Any, **amounts: Any) -> Any:
    return change(x.reshape(len(x), *shape), rng, **amounts).reshape(x.shape)


def look_at(model: nn.Module, loss: Any, x: Array, y: Array, args: argparse.Namespace) -> None:
    model.eval()  # without dropout, so that looking at the model does not change the run
    if args.explain:
        say(f"\n{autograd.explain(loss(model(x), y))}\n")
    if args.check:
        weights = dict(model.named_parameters())
        report = autograd.gradcheck(lambda: loss(model(x[:16]), y[:16]), wrt=weights)
        say(f"{report}\n")
        if not report.ok:
            raise ValueError(f"the gradient check came out {report.status}, so nothing was trained")


def train(args: argparse.Namespace) -> None:
    complete_arguments(args)
    check_arguments(args)
    images, y, test_images, y_test = nn.load_dataset(args.data, flatten=False)
    x, x_test = images.reshape(len(images), -1), test_images.reshape(len(test_images), -1)
    if len(classes := np.union1d(y, y_test)) < 2:
        raise ValueError(f"{args.data} has only the label {y[0]}, so there is nothing to learn")
    sizes = [x.shape[1], *args.hidden, len(classes)]
    rng = np.random.default_rng(args.seed)
    model = nn.MLP(sizes, args.activation, args.dropout, rng=rng)
    model.classes_ = classes
    optimizer = nn.SGD(model.parameters(), args.lr, args.momentum, args.nesterov, args.weight_decay)
    loss = functools.partial(nn.cross_entropy, label_smoothing=args.label_smoothing)
    backend = args.backend or best_backend()
    say(f"data: {len(x):,} training and {len(x_test):,} test images")
    say(f"model: nn.MLP({sizes}, activation={args.activation!r}, dropout={args.dropout})")
    say(f"backend: {backend}")
    look_at(model, loss, x[: args.batch_size], classes.searchsorted(y[: args.batch_size]), args)
    if args.resume:
        say(f"resuming from {args.save}" if args.save.exists() else f"starting {args.save}")

    def schedule(done: float) -> float:
        return SCHEDULES[args.schedule](done) * (min(1, done / args.warmup) if args.warmup else 1)

    history = nn.fit(
        model,
        x,
        y,
        loss=loss,
        optimizer=optimizer,
        epochs=args.epochs or min(max(10, 1000 * args.batch_size // len(x)), 100),
        batch_size=args.batch_size,
        validation=args.validation,
        schedule=schedule,
        augment=choose_augment(args, images),
        checkpoint=args.save,
        resume=bool(args.resume),
        rng=rng,
        progress=sys.stderr.isatty(),
        compile=False if backend == "eager" else backend,
    )
    losses, seconds = history.loss, sum(history.seconds)
    say(f"trained {len(losses)} epochs in {seconds:.1f} s, to a loss of {losses[-1]:.4f}")
    if args.save:
        say(f"saved the model to {args.save}")
    if args.plot:
        history.plot(args.plot)
        say(f"saved the plot to {args.plot}")
    if history.validation_accuracy:
        say(f"validation accuracy: {history.validation_accuracy[-1]:.2%}")
    say(f"test accuracy: {nn.accuracy(model, x_test, y_test):.2%}")


def saved_model(args: argparse.Namespace) -> nn.Module:
    saved = Checkpoint.read(args.model)
    if "model" in saved.extras:
        return nn.load_model(args.model)
    if not args.activation:
        raise ValueError(f"{args.model} has only weights (format 1): add its --activation")
    shapes = [weight.shape for weight in saved.weights.values() if weight.ndim == 2] or [(1, 1)]
    sizes = [shapes[0][1], *(outputs for outputs, _ in shapes)]
    has_dropout = "3.weight" in saved.weights  # a Dropout layer takes up a number
    return nn.load(nn.MLP(sizes, args.activation, dropout=0.5 * has_dropout), args.model)


def evaluate(args: argparse.Namespace) -> None:
    model = saved_model(args)
    takes_images = any(isinstance(layer, nn.Conv2d | nn.MaxPool2d) for layer in model.modules())
    _, _, x, y = nn.load_dataset(args.data, flatten=False)
    x = as_images(x) if takes_images else x.reshape(len(x), -1)
    try:
        accuracy = nn.accuracy(model, x, y)
    except ValueError as why:
        raise ValueError(f"{args.model} was not trained on data like {args.data}: {why}") from None
    say(f"data: {len(x):,} test images")
    say(f"test accuracy: {accuracy:.2%}")


def main(argv: list[str] | None = None) -> int:
    args = make_parser().parse_args(argv)
    try:
        (train if args.command == "train" else evaluate)(args)
    except KeyboardInterrupt:
        is_saved = getattr(args, "save", None) and args.save.exists()
        advice = f": add --resume to go on from the last epoch in {args.save}" if is_saved else ""
        print(f"interrupted{advice}", file=sys.stderr)
        return 130
    except (ValueError, OSError, ImportError, MemoryError, RuntimeError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # derivations are full of ∂ and ⊙
    sys.exit(main())
