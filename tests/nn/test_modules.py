import copy
import importlib.util
import pickle
from pathlib import Path

import numpy as np
import pytest

import autograd
import nn
from autograd import Tensor, assert_gradients
from tests.conftest import need

X = np.random.default_rng(0).normal(size=(5, 4))


class Custom(nn.Module):
    def __init__(self):
        self.blocks = [nn.Linear(4, 4, rng=0), {"inner": nn.Linear(4, 2, bias=False, rng=1)}]
        self.scale, self.shift = nn.Parameter([1.0]), Tensor([1.0], requires_grad=True)
        self.tied, self.owner = self.scale, self

    def forward(self, x):
        return self.blocks[1]["inner"](self.blocks[0](x)) * self.scale + self.shift


def test_parameters_are_found_anywhere_once_and_every_time():
    model = Custom()
    names = ["blocks.0.weight", "blocks.0.bias", "blocks.1.inner.weight", "scale", "shift"]
    assert [name for name, _ in model.named_parameters()] == names
    parameters = model.parameters()
    assert len(list(parameters)) == len(list(parameters)) == 5
    assert not any(module.training for module in model.eval().modules())


@pytest.mark.parametrize(
    "activation", ["relu", "sigmoid", "tanh", "softplus", "gelu", "silu", nn.LeakyReLU(0.2)]
)
def test_mlp_gradients(activation):
    model = nn.MLP([4, 3, 3, 2], activation, rng=0)
    assert_gradients(
        lambda x: nn.cross_entropy(model(x), [0, 1, 1, 0, 1]), X, wrt=model.parameters()
    )


@pytest.mark.parametrize("activation", ["relu", "sigmoid", "tanh"])
def test_initialisation_keeps_a_deep_signal_alive(activation):
    out = nn.MLP([100] * 11, activation, rng=0)[:-1](
        np.random.default_rng(0).normal(size=(200, 100))
    )
    assert 0.01 < out.data.std(axis=0).mean() < 3


def test_layers_cast_and_take_one_example_or_a_batch():
    layer = nn.Linear(4, 2, rng=0)
    assert layer(X).dtype == layer(X.astype(int).tolist()).dtype == np.float32
    np.testing.assert_allclose(layer(X[0]).data, layer(X).data[0], rtol=1e-5)
    with pytest.raises(ValueError, match=r"takes 4 features.*\(5, 2, 2\)"):
        layer(X.reshape(5, 2, 2))


def test_dropout():
    layer, x = nn.Dropout(0.25, rng=0), Tensor(np.ones(10_000), True, np.float32)
    out = layer(x)
    out.sum().backward()
    assert set(out.tolist()) == {0, np.float32(4 / 3)} and out.data.mean() == pytest.approx(
        1, abs=0.02
    )
    assert (x.grad == out.data).all() and (layer(x) != out).any() and layer.eval()(x) is x


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_trains_independently(duplicate):
    model = nn.MLP([4, 3, 2], dropout=0.1, rng=0)
    nn.fit(model, X, [0, 1, 1, 0, 1], epochs=1, progress=False)
    twin, before = duplicate(model), model.state_dict()
    nn.fit(twin, X, [0, 1, 1, 0, 1], epochs=1, progress=False)
    assert isinstance(twin[0].weight, nn.Parameter)
    assert (model[0].weight == before["0.weight"]).all() and (
        twin[0].weight != before["0.weight"]
    ).any()


def test_loading_before_backward_leaves_the_recorded_weights():
    layer = nn.Linear(1, 1, bias=False)
    layer.load_state_dict({"weight": [[2.0]]})
    loss = (layer.weight * layer.weight).sum()
    layer.load_state_dict({"weight": [[7.0]]})
    loss.backward()
    assert layer.weight.grad == 4


def test_a_state_dict_goes_to_pytorch_and_back(torch):
    ours, again = (nn.MLP([4, 3, 2], dropout=0.5, rng=seed).eval() for seed in (0, 1))
    layers = torch.nn.Linear(4, 3), torch.nn.ReLU(), torch.nn.Dropout(), torch.nn.Linear(3, 2)
    theirs = torch.nn.Sequential(*layers).eval()
    theirs.load_state_dict({key: torch.from_numpy(w) for key, w in ours.state_dict().items()})
    np.testing.assert_allclose(theirs(torch.tensor(X).float()).detach(), ours(X).data, atol=1e-6)
    again.load_state_dict(theirs.state_dict())
    assert (again(X) == ours(X)).all()


@pytest.mark.parametrize("wrap", [autograd.checkpoint, autograd.vmap, autograd.compile])
def test_a_wrapped_layer_keeps_its_weights_and_its_mode(wrap, tmp_path):
    block = nn.MLP([3, 4, 3], dropout=0.5)
    model = nn.Sequential(wrap(block), nn.Linear(3, 2))
    keys = list(nn.Sequential(block, model[1]).state_dict())
    assert list(model.eval().state_dict()) == keys and not block.training
    model.head = nn.Linear(2, 2)
    model.fast_head = wrap(model.head)  # a second way to call it adds no keys
    assert list(model.state_dict()) == [*keys, "head.weight", "head.bias"]
    nn.save(model[:], tmp_path / "model.npz")
    with pytest.raises(ValueError, match="not built in"):
        nn.load_model(tmp_path / "model.npz")


def test_blocks_that_list_the_blocks_before_them_are_opened_once():
    opened = []

    class Block(nn.Module):
        def _members(self):
            opened.append(self)
            return vars(self)

    blocks = []
    for _ in range(14):
        block = Block()
        block.earlier, block.weight = list(blocks), nn.Parameter(1.0)
        blocks.append(block)
    assert len(blocks[-1].parameters()) == len(opened) == 14
    blocks[-1].forward = lambda x: blocks[0].weight * x
    nn.fit(blocks[-1], X, X, loss=nn.mse_loss, epochs=1, progress=False)
    assert len(opened) < 1000  # there are 8,192 paths to the blocks


def test_repr_shows_the_layers_of_any_module():
    assert repr(nn.Sequential(Custom(), np.tanh, nn.Dropout(0.1))).splitlines() == [
        "Sequential",
        "  0: Custom",
        "  0.blocks.0: Linear(4, 4)",
        "  0.blocks.1.inner: Linear(4, 2)",
        "  1: tanh",
        "  2: Dropout(p=0.1)",
    ]


TYPED = """
from typing import assert_type
import nn
from autograd import Tensor

class Untyped(nn.Module):
    def forward(self, x):  # type: ignore[no-untyped-def]
        return x

class Typed(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x

class Pair(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, int]:
        return x, 1

def use(model: nn.Module, x: Tensor) -> None:
    assert_type(model(x), Tensor)
    assert_type(nn.MLP([1, 1])([1.0]), Tensor)
    assert_type(nn.ReLU()(x), Tensor)
    assert_type(Untyped()(x), Tensor)
    assert_type(Typed()(x), Tensor)
    assert_type(Pair()(x), tuple[Tensor, int])
    assert_type(nn.cross_entropy(x, [0]), Tensor)
    assert_type(nn.mse_loss(x, x), Tensor)
    assert_type(nn.log_loss(x, x), Tensor)
    assert_type(nn.binary_cross_entropy_with_logits(x, x), Tensor)
"""


@pytest.mark.slow
def test_models_and_losses_give_tensors_under_mypy(tmp_path, monkeypatch):
    need(importlib.util.find_spec("mypy"), "mypy")
    from mypy import api

    (path := tmp_path / "typed.py").write_text(TYPED)
    monkeypatch.chdir(Path(__file__).parents[2])
    report, _, status = api.run(
        [str(path), "--follow-imports=silent", "--cache-dir", str(tmp_path)]
    )
    assert status == 0, report
