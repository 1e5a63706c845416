"""A model's weights as the argument of a function."""

import numpy as np
import pytest

import autograd
import nn
from autograd import grad, hessian, vmap
from tests.cases.operations import assert_all_close

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(6, 3)), np.arange(6) % 2
pytestmark = pytest.mark.filterwarnings("error")


def network(seed=0):
    return nn.MLP([3, 4, 2], "tanh", dtype=np.float64, rng=seed)


def loss_of(model):
    return lambda weights, x=X: nn.cross_entropy(nn.functional_call(model, weights, x), Y)


def maml(loss, grad, x):
    def after_one_step(weights):
        slopes = grad(loss)(weights, x)
        return loss({key: w - 0.5 * slopes[key] for key, w in weights.items()}, -x)

    return grad(after_one_step)


@pytest.mark.slow
def test_maml_an_ensemble_and_a_hessian_equal_pytorchs(torch):
    theirs = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 2))
    ours, weights, x = loss_of(network(9)), network().state_dict(), torch.tensor(X)
    ensemble = {key: np.stack([network(i).state_dict()[key] for i in range(3)]) for key in weights}
    tensors, stacked = ({k: torch.tensor(w) for k, w in d.items()} for d in (weights, ensemble))

    def loss(weights, x=x):
        scores = torch.func.functional_call(theirs, weights, x)
        return torch.nn.functional.cross_entropy(scores, torch.tensor(Y))

    found = [*maml(ours, grad, X)(weights).values(), vmap(ours)(ensemble)]
    right = [*maml(loss, torch.func.grad, x)(tensors).values(), torch.func.vmap(loss)(stacked)]
    found.append(hessian(lambda w: ours(weights | {"0.weight": w}))(weights["0.weight"]))
    right.append(
        torch.autograd.functional.hessian(
            lambda w: loss(tensors | {"0.weight": w}), tensors["0.weight"]
        )
    )
    assert_all_close(found, [value.numpy() for value in right], 1e-11)


@pytest.mark.parametrize("backend", ["numpy", pytest.param("native", marks=pytest.mark.slow)])
def test_it_compiles(backend, program):
    if backend == "native":
        program("cc")
    eager = maml(loss_of(network(9)), grad, X)
    compiled = autograd.compile(eager, backend=backend)
    for seed in range(3):
        weights = network(seed).state_dict()
        assert_all_close(compiled(weights).values(), eager(weights).values(), 1e-11)
    assert compiled.source


class Tied(nn.Module):
    def __init__(self):
        self.first = self.second = weight = nn.Parameter([2.0])
        self.captured = lambda x: x * weight

    def forward(self, x):
        return self.captured(x * self.first * self.second)


@pytest.mark.parametrize("keys", [["first"], ["second"], ["first", "second"]])
def test_tied_weights_stay_tied(keys):
    model = Tied()
    slopes = grad(lambda w: nn.functional_call(model, w, 1.0).sum())(
        {k: np.array([3.0]) for k in keys}
    )
    assert slopes[keys[0]] == sum(slopes.values()) == 27 and model(1.0).item() == 8
    with pytest.raises(ValueError, match="tied weight.*named_parameters"):
        nn.functional_call(model, {"first": [1.0], "second": [2.0]}, 1.0)


@pytest.mark.parametrize("transform", [vmap, lambda f: autograd.compile(vmap(f))])
def test_the_model_is_unchanged(transform):
    model = nn.Sequential(nn.BatchNorm1d(3, dtype=float), network())
    before = model.state_dict()
    ensemble = {key: np.stack([p.data, 2 * p.data]) for key, p in model.named_parameters()}
    losses = transform(loss_of(model))(ensemble)
    with pytest.raises(ValueError, match="BatchNorm1d takes"):
        nn.functional_call(model, {key: w[1] for key, w in ensemble.items()}, X.T)
    assert_all_close(model.state_dict().values(), before.values(), 0)
    assert losses[0] == pytest.approx(nn.cross_entropy(model(X), Y).item()) != losses[1]


def test_an_output_that_is_a_view_of_a_weight_keeps_the_given_values():
    model = nn.Linear(2, 1)
    model.forward = lambda: model.weight.T
    assert nn.functional_call(model, {"weight": [[5.0, 6.0]]}).tolist() == [[5], [6]]


def test_mistakes():
    model = network()
    with pytest.raises(ValueError, match="unexpected: .'weight'"):
        nn.functional_call(model, {"weight": np.ones(3)}, X)
    with pytest.raises(ValueError, match=r"0.bias has shape \(1,\)"):
        nn.functional_call(model, {"0.bias": np.ones(1)}, X)
    with pytest.raises(RuntimeError, match="functional_call"):
        grad(lambda w: model.load_state_dict(w) or model(X).sum())(model.state_dict())
    model[0].bias.requires_grad = False
    with pytest.raises(RuntimeError, match="functional_call"):
        grad(lambda b: setattr(model[0].bias, "data", b) or model(X).sum())(np.ones(4))


def test_a_state_dict_that_f_does_not_use_is_refused():
    model = nn.Linear(2, 1, rng=0)
    with pytest.raises(ValueError, match="functional_call"):
        grad(lambda weights: model(np.ones(2)).sum())(model.state_dict())
