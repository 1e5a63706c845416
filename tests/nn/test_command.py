import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import nn
from nn.__main__ import main
from tests.cases.operations import assert_all_close

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "nn", "train"]


def train(*args, cwd=ROOT, **options):
    return subprocess.run(
        [*COMMAND, *map(str, args)], cwd=cwd, capture_output=True, encoding="utf-8", **options
    )


def accuracy(result):
    assert result.returncode == 0, result.stderr
    return float(re.fullmatch(r"test accuracy: (\d+\.\d\d)%", result.stdout.splitlines()[-1])[1])


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """The command in this process, which is far quicker than starting another."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            code = main(line.split())
        except SystemExit as exit:
            code = exit.code
        return subprocess.CompletedProcess(line, code, *capsys.readouterr())

    return run


def weights(path):
    return nn.load_model(path).state_dict().values()


def test_the_demo(run):
    result = run("train --check --explain --save w.npz --plot loss.svg --epochs 20 --backend numpy")
    assert accuracy(result) == accuracy(run("train --eager --epochs 20")) >= 95
    assert "Gradient check: correct" in result.stdout and "∂L/∂W0" in result.stdout
    assert accuracy(run("evaluate w.npz")) == accuracy(result)
    model, digits = nn.load(nn.MLP([64, 128, 10]), "w.npz"), nn.load_dataset()
    assert round(100 * nn.accuracy(model, digits.x_test, digits.y_test), 2) == accuracy(result)
    assert "<svg" in Path("loss.svg").read_text()


def test_native_is_used_when_there_is_a_compiler(run, program, monkeypatch):
    program("cc")
    assert "backend: native" in run("train --hidden --epochs 1 --batch-size 479").stdout
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "backend: numpy" in run("train --hidden --epochs 1").stdout
    result = run("train --backend native")
    assert result.returncode == 1 and "no-such-compiler" in result.stderr


def test_every_flag_together_and_the_seed(run):
    flags = "train --hidden 20 10 --activation tanh --epochs 2 --batch-size 50 --lr 0.2 --eager "
    flags += (
        "--momentum 0.5 --weight-decay 1e-4 --dropout 0.1 --label-smoothing 0.1 --validation 0.2 "
    )
    flags += "--shift 1 --warmup 0.1 --schedule cosine --no-nesterov "
    first, second, *others = (
        run(flags + more) for more in ("", "--check", "--seed 1", "--distort")
    )
    assert accuracy(first) == accuracy(second) not in map(accuracy, others)


def test_labels_from_1_give_the_same_model_as_labels_from_0(run):
    x, y, x_test, y_test = nn.load_dataset()
    np.savez("from1.npz", x_train=x, y_train=y + 1, x_test=x_test, y_test=y_test + 1)
    expected = accuracy(run("train --epochs 1 --eager"))
    assert accuracy(run("train from1.npz --epochs 1 --eager --save w.npz")) == expected
    assert accuracy(run("evaluate w.npz from1.npz")) == expected
    assert "not trained on data like digits" in run("evaluate w.npz").stderr


@pytest.mark.parametrize("dropout", [0, 0.1])
def test_a_format_1_file_is_evaluated_once_its_activation_is_given(run, dropout):
    trained = run(
        f"train --hidden 9 8 --activation tanh --dropout {dropout} --epochs 1 --eager --save w.npz"
    )
    np.savez("old.npz", __chalkgrad_format__=1, **nn.load_model("w.npz").state_dict())
    assert "add its --activation" in run("evaluate old.npz").stderr
    assert accuracy(run("evaluate old.npz --activation tanh")) == accuracy(trained)


def test_save_replaces_a_run_only_with_overwrite(run):
    line = "train --hidden --epochs 1 --eager --save w.npz"
    run(line)
    first = Path("w.npz").read_bytes()
    assert "--overwrite" in run(f"{line} --seed 1").stderr and Path("w.npz").read_bytes() == first
    assert run(f"{line} --seed 1 --overwrite").returncode == 0
    assert Path("w.npz").read_bytes() != first


def test_a_run_with_another_seed_is_not_resumed(run):
    line = "train --hidden --epochs 1 --eager --resume w.npz"
    assert run(line).returncode == 0 and "seed=0, not 1" in run(f"{line} --seed 1").stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train nowhere", "does not exist"),
        ("train ~nosuchuser/x", "does not exist"),
        ("train .", "has no train-images"),
        ("train notes.txt", "not an .npz"),
        ("train --hidden 0", "size"),
        ("train --hidden many", "invalid int"),
        ("train --epochs 0", "--epochs"),
        ("train --lr 1e9 --eager", "learning rate"),
        ("train --label-smoothing 2", "label_smoothing"),
        ("train --validation inf", "--validation"),
        ("train --shift 8", "8 by 8"),
        ("train --resume", "--save"),
        ("train --resume notes.txt", "not an .npz"),
        ("train --save notes.txt", "--overwrite"),
        ("train --save nowhere/w.npz", "no folder"),
        ("train notes.txt --save ./notes.txt", "overwrite the data set"),
        ("train --save a.png --plot a.png", "overwrite --save"),
        ("train --plot loss.txt", "--plot"),
        ("train --plot loss.pgf", "--plot"),
        ("evaluate nowhere.npz", "nowhere.npz"),
    ],
)
def test_a_mistake_is_one_line(run, line, cause, monkeypatch):
    Path("notes.txt").write_text("some words")
    if "pgf" in line:
        monkeypatch.setenv("PATH", "")  # no LaTeX
    result = run(line)
    assert result.returncode and len(result.stderr.splitlines()) == 1 and cause in result.stderr
    assert os.listdir() == ["notes.txt"] and Path("notes.txt").read_text() == "some words"


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
@pytest.mark.slow
def test_a_stopped_run_resumes_to_the_same_end_even_with_no_reader(run, tmp_path, stop):
    flags = "--hidden 16 --epochs 20 --dropout 0.1 --shift 1 --eager"
    process = subprocess.Popen(
        [*COMMAND, *flags.split(), "--save", tmp_path / "w.npz"],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    process.stdout.close()
    while not Path("w.npz").exists() and process.poll() is None:
        time.sleep(0.001)
    process.send_signal(getattr(signal, stop))
    with process:
        message = process.stderr.read().decode()
    if stop == "SIGINT":
        assert re.fullmatch("interrupted: add --resume .*w.npz\n", message)
    assert process.returncode == {"SIGINT": 130, "SIGKILL": -9}[stop]
    assert "resuming" in run(f"train {flags} --save w.npz --resume").stdout
    run(f"train {flags} --save whole.npz")
    assert_all_close(weights("w.npz"), weights("whole.npz"), 0)


@pytest.mark.slow
def test_an_installed_wheel_works_from_any_folder(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run([*install, "--target", site, source], check=True)
    shipped = [
        "autograd/py.typed",
        "nn/py.typed",
        "autograd/explain/printing/page.html",
        "nn/data/README.md",
        "nn/data/digits.npz",
    ]
    assert all((site / name).exists() for name in shipped) and not (site / "tests").exists()
    assert accuracy(train(cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(site)})) >= 95
