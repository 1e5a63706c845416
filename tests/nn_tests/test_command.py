import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import nn

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "nn", "train"]


def train(*args, cwd=ROOT, **options):
    return subprocess.run(
        [*COMMAND, *map(str, args)], cwd=cwd, capture_output=True, encoding="utf-8", **options
    )


def accuracy(result):
    assert result.returncode == 0, result.stderr
    return float(re.fullmatch(r"test accuracy: (\d+\.\d\d)%", result.stdout.splitlines()[-1])[1])


def test_the_demo(tmp_path):
    result = train(
        "--check", "--explain", "--save", tmp_path / "w.npz", "--plot", tmp_path / "loss.svg"
    )
    assert accuracy(result) == accuracy(train("--eager")) >= 95
    assert "Gradient check: correct" in result.stdout and "∂L/∂W0" in result.stdout
    model, digits = nn.load(nn.MLP([64, 128, 10]), tmp_path / "w.npz"), nn.load_dataset()
    assert round(100 * nn.accuracy(model, digits.x_test, digits.y_test), 2) == accuracy(result)
    assert "<svg" in (tmp_path / "loss.svg").read_text()


def test_every_flag_together_and_the_seed():
    flags = "--hidden 20 10 --activation tanh --epochs 3 --batch-size 50 --lr 0.2 --momentum 0.5 "
    flags += "--weight-decay 1e-4 --dropout 0.1 --label-smoothing 0.1 --validation 0.2"
    first, second, other = (
        train(*flags.split(), *more) for more in ([], ["--check"], ["--seed", 1])
    )
    assert accuracy(first) == accuracy(second) != accuracy(other)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("nowhere", "does not exist"),
        ("tests", "has no train-images"),
        ("README.md", "not an .npz"),
        ("--hidden 0", "size"),
        ("--hidden many", "invalid int"),
        ("--epochs 0", "--epochs"),
        ("--lr 1e9", "learning rate"),
        ("--label-smoothing 2", "label_smoothing"),
        ("--save nowhere/w.npz", "no folder"),
        ("--plot loss.txt", "--plot"),
    ],
)
def test_a_mistake_is_one_line(args, cause):
    result = train(*args.split())
    assert result.returncode and len(result.stderr.splitlines()) == 1 and cause in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_is_one_line():
    process = subprocess.Popen(
        [*COMMAND, "--epochs", "100000"],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert (process.communicate()[1], process.returncode) == (b"interrupted\n", 130)


def test_an_installed_wheel_works_from_any_folder(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run([*install, "--target", site, source], check=True)
    shipped = [
        "autograd/py.typed",
        "nn/py.typed",
        "autograd/explain/page.html",
        "nn/data/README.md",
        "nn/data/digits.npz",
    ]
    assert all((site / name).exists() for name in shipped) and not (site / "tests").exists()
    assert accuracy(train(cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(site)})) >= 95
