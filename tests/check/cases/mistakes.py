"""Typical mistakes, each made by one replacement in the text of benchmarks/checker_layers.py."""

import inspect
import linecache
from typing import NamedTuple

from benchmarks import checker_layers


class Mistake(NamedTuple):
    layer: str
    right: str
    wrong: str
    cause: str | None  # a pattern that every true hint matches; None if no hint can be true


def written_with(mistake, module=checker_layers):
    """The layer's forward function with this mistake, and the options that gradcheck needs."""
    layer, right, wrong, _ = mistake
    names = [name for name in vars(module) if name.startswith(f"{layer}_")]
    text = "".join(inspect.getsource(getattr(module, name)) for name in names)
    assert not right or text.count(right) == 1, right
    text, space = text.replace(right, wrong), dict(vars(module))
    linecache.cache["layer.py"] = (len(text), None, text.splitlines(True), "layer.py")
    exec(compile(text, "layer.py", "exec"), space)
    if f"{layer}_loss" in space:
        return space[f"{layer}_loss"], {"grad": True}
    return space[f"{layer}_forward"], {"backward": space[f"{layer}_backward"]}


MISTAKES = [
    Mistake(*row)
    for row in [
        ("affine", "dout.sum(axis=0)", "dout.mean(axis=0)", "a mean where a sum"),
        ("affine", "dout.sum(axis=0)", "dout", "a missing sum"),
        ("affine", "dout.sum(axis=0)", "dout[-1]", "a missing sum"),
        (
            "affine",
            "dout.sum(axis=0)",
            "dout.sum(axis=1)",
            r"the wrong axis.*be `dout\.sum\(axis=0\)",
        ),
        ("affine", "dout.sum(axis=0)", "dout.sum(axis=0, keepdims=True)", "only the shape"),
        ("affine", "w.T", "w", "a missing transpose: `w`"),
        ("affine", "dx, dw, db", "dx, dw.T, db", "a transpose"),
        ("affine", "dx, dw, db", "dw, dx, db", "the wrong order"),
        ("relu", "dout * (x > 0)", "dout", "a missing mask"),
        ("relu", "x > 0", "x < 0", "a mask the wrong way round"),
        ("relu", "dout * (x > 0)", "1.0 * (x > 0)", "g is ignored"),
        ("relu", "x > 0", "dout > 0", "g is misused"),
        ("svm", " + 2 * reg * W", "", r"`W \* W`.*left out"),
        ("svm", "2 * reg * W", "reg * W", r"`W \* W`.*0.5 times"),
        ("svm", "dscores / len(X)", "dscores", "`X @ W`.*7 times"),
        ("svm", "dscores[rows, y] -= dscores.sum(axis=1)", "", r"`scores\[rows, y\]`.*left out"),
        ("svm", "y] -= dscores", "y] += dscores", r"`scores\[rows, y\]`.*wrong sign"),
        ("softmax", " + reg * W", " + 2 * reg * W", r"`W\*\*2`.*2 times"),
        ("softmax", "dW += ", "dW = ", "overwriting"),
        ("softmax", " - (np.arange(len(scores)) == y[i])", "", r"`scores\[y\[i\]\]`.*left out"),
        ("softmax", "dW / len(X) + reg * W", "dW + len(X) * reg * W", "a missing division"),
        ("batchnorm", " - dxhat.mean(axis=0)", "", r"path through `x.mean.*left out"),
        ("batchnorm", " - xhat * (dxhat * xhat).mean(axis=0)", "", r"`x.var.*left out"),
        ("batchnorm", "dx = (dxhat -", "dx = dxhat / std  # ", r"`x.mean.* and `x.var.*left out"),
        ("batchnorm", "dxhat.mean(axis=0)", "dxhat.sum(axis=0)", r"`x.mean.*counts 5 times"),
        ("batchnorm", "dout * gamma", "dout", r"the step `gamma \* xhat`"),
        ("batchnorm", "dx, dgamma, dbeta", "dx, dbeta, dgamma", "the wrong order"),
        ("conv", "dw[f] += ", "dw[f] = ", "overwriting instead of adding"),
        ("conv", "dpadded[window] += ", "dpadded[window] = ", "overwriting instead of adding"),
        (
            "conv",
            "j] * w[f]",
            "j] * w[f, :, ::-1, ::-1]",
            "extra term or step: .*::-1",
        ),
        ("conv", "pad:-pad, pad:-pad], dw", ":-2, :-2], dw", "shifted by 1 along axes .2, 3"),
        ("conv", "], dw, ", "], dw[:, :, ::-1, ::-1], ", "flipped along axes .2, 3"),
        ("rnn", " * (1 - hs[t + 1] ** 2)", "", r"the step `np.tanh\(a\)`"),
        ("rnn", "hs[t + 1] ** 2", "hs[t] ** 2", r"a wrong formula.*be `t \+ 1"),
        ("rnn", "(dout[t] + dh)", "dout[t]", r"`hs\[-1\] @ Wh`.*left out"),
        ("rnn", "dWx += ", "dWx = ", "overwriting"),
        ("embedding", "np.add.at(dW, words, dout)", "dW[words] += dout", "overwriting instead"),
    ]
]
