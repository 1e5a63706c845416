"""The optimisers, eager and compiled."""

import re
import warnings

import numpy as np
import pytest

import autograd
import nn
from nn.fitting.steps import eager_step
from tests.cases.operations import assert_all_close

OPTIMISERS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.05, "momentum": 0.9}),
    ("SGD", {"lr": 0.05, "momentum": 0.9, "nesterov": True, "weight_decay": 0.01}),
    ("Adam", {}),
    ("Adam", {"lr": 0.01, "betas": (0.8, 0.9), "eps": 1e-6, "weight_decay": 0.01}),
    ("AdamW", {"lr": 0.01, "weight_decay": 0.1}),
]
rng = np.random.default_rng(0)
XS, YS = rng.normal(size=(200, 8, 5)), rng.integers(3, size=(200, 8))


def setup(make_step, name="SGD", options=None, dropout=0.0, dtype=np.float64):
    model = nn.MLP([5, 16, 3], "tanh", dropout, dtype, rng=0)
    optimizer = getattr(nn, name)(
        model.parameters(), **({"lr": 0.1} if options is None else options)
    )
    return model, optimizer, make_step(model, nn.cross_entropy, optimizer)


def weights(model):
    return list(model.state_dict().values())


@pytest.mark.slow
@pytest.mark.parametrize(("name", "options"), OPTIMISERS)
def test_200_steps_match_pytorch(torch, name, options):
    model, _, step = setup(eager_step, name, options)
    theirs = torch.nn.Sequential(
        torch.nn.Linear(5, 16), torch.nn.Tanh(), torch.nn.Linear(16, 3)
    ).double()
    theirs.load_state_dict({key: torch.tensor(w) for key, w in model.state_dict().items()})
    optimizer = getattr(torch.optim, name)(theirs.parameters(), **options)
    for x, y in zip(XS, YS):
        step(x, y)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(theirs(torch.tensor(x)), torch.tensor(y)).backward()
        optimizer.step()
    assert_all_close(weights(model), [w.numpy() for w in theirs.state_dict().values()], 1e-9)


def mixed_step(model, loss, optimizer):
    steps = [nn.compile_step(model, loss, optimizer), eager_step(model, loss, optimizer)]
    return lambda x, y: steps[y[0] % 2](x, y)


@pytest.mark.parametrize("make_step", [nn.compile_step, mixed_step])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-10), (np.float32, 1e-4)])
@pytest.mark.parametrize(("name", "options"), OPTIMISERS)
def test_70_compiled_steps_match_eager(name, options, dtype, tolerance, make_step):
    runs = []
    for make in (eager_step, make_step):
        model, optimizer, step = setup(make, name, options, 0.2, dtype)
        losses = []
        for x, y in zip(XS[:70], YS):
            optimizer.lr *= 0.99
            losses.append(step(x, y))
        runs.append([np.array(losses), *weights(model)])
    assert_all_close(*runs, tolerance)


def test_a_compiled_step_follows_every_change(tmp_path):
    nn.save(nn.MLP([5, 16, 3], "tanh", 0.5, rng=7), tmp_path / "other.npz")
    runs = []
    for make in (eager_step, nn.compile_step):
        model, optimizer, step = setup(make, dropout=0.5)
        losses = [step(XS[0], YS[0])]
        for change in (
            model.eval,
            model.train,
            lambda: nn.load(model, tmp_path / "other.npz"),  # noqa: B023
            lambda: setattr(optimizer, "momentum", 0.5),  # noqa: B023
            lambda: optimizer.state.clear(),  # noqa: B023
            lambda: setattr(model[2], "p", 0.1),  # noqa: B023
            lambda: setattr(model[0].weight, "requires_grad", False),  # noqa: B023
        ):
            change()
            losses += [step(XS[1], YS[1]), step(XS[2, :3].tolist(), YS[2, :3].tolist())]
        runs.append([np.array(losses), *weights(model)])
    assert_all_close(*runs)


class SignDescent(nn.SGD):
    """Keeps its state in Python, where a recording would not see it."""

    calls = 0

    def step(self):
        self.calls += 1
        for p in self.params:
            p.data -= np.sign(p.grad) / self.calls


@pytest.mark.parametrize("kind", [nn.SGD, nn.Adam, SignDescent])
def test_a_compiled_step_follows_the_optimisers_list_of_parameters(kind):
    runs = []
    for make in (eager_step, nn.compile_step):
        model = nn.MLP([5, 5, 5], dtype=np.float64, rng=0)
        step = make(model, nn.cross_entropy, optimizer := kind(model.parameters(), 0.1))
        step(XS[0], YS[0])
        optimizer.params = optimizer.params[2:]
        step(XS[1], YS[1])
        model.layers.append(nn.Linear(5, 3, dtype=np.float64, rng=1))
        optimizer.params.extend(model[-1].parameters())
        step(XS[2], YS[2])
        optimizer.params = model[0].parameters() + model[-1].parameters()  # as many as before
        step(XS[3], YS[3])
        runs.append(weights(model))
    assert_all_close(*runs)


def test_anyones_optimiser_can_be_compiled_with():
    runs = []
    for make in (eager_step, nn.compile_step):
        model = nn.MLP([5, 3], dtype=np.float64, rng=0)
        step = make(model, nn.cross_entropy, SignDescent(model.parameters(), 1))
        runs.append([np.array([step(x, y) for x, y in zip(XS[:5], YS)]), *weights(model)])
    assert_all_close(*runs)


def test_a_compiled_step_refuses_a_bad_label_before_any_change():
    model, _, step = setup(nn.compile_step)
    step(XS[0], YS[0])
    before = weights(model)
    with pytest.raises(ValueError, match="label -1"):
        step(XS[0], np.full(8, -1))
    assert_all_close(weights(model), before, 0)
    assert re.search(r"subtract\((W\d), \w+, \1\)", step.source)  # the update is compiled too


def test_compiled_inference_follows_train_and_eval():
    model = nn.MLP([5, 16, 3], dropout=0.5, rng=0)
    compiled = autograd.no_grad()(autograd.compile(model))
    assert (compiled(XS[0]) != compiled(XS[0])).any()
    model.eval()
    assert_all_close([compiled(XS[0])], [model(XS[0]).data], 1e-6)


@pytest.mark.parametrize("make_step", [eager_step, nn.compile_step])
def test_a_step_before_backward_is_refused(make_step):
    model, _, step = setup(make_step)
    loss = nn.cross_entropy(model(XS[0]), YS[0])
    step(XS[1], YS[1])
    with pytest.raises(RuntimeError, match="changed after linear"):
        loss.backward()


def test_a_parameter_listed_twice_takes_one_step():
    w = nn.Parameter(1.0)
    w.grad = np.array(1.0)
    nn.SGD([w, w], lr=0.1).step()
    assert w.item() == pytest.approx(0.9)


def test_weight_decay_leaves_grad_alone_and_skips_the_unused():
    w, unused = nn.Parameter([1.0]), nn.Parameter([1.0])
    w.grad = np.zeros(1)
    optimizer = nn.SGD([w, unused], lr=0.1, momentum=0.9, weight_decay=0.5)
    optimizer.step()
    assert (w.item(), unused.item(), w.grad) == (pytest.approx(0.95), 1, 0)
    assert not np.shares_memory(w.grad, optimizer.state[w][0].data)


def test_idle_momentum_does_not_go_subnormal():
    w = nn.Parameter(np.float32([1]))
    optimizer = nn.SGD([w], lr=0.1, momentum=0.9)
    for i in range(1200):
        w.grad = np.float32([i == 0])
        optimizer.step()
        assert not 0 < optimizer.state[w][0].item() < np.finfo(np.float32).tiny


def test_mistakes():
    w, v = nn.Parameter([1.0]), nn.Parameter([1.0, 2.0])
    for params, cause in (
        ([], "no parameters"),
        ([w * 2], "computed"),
        (nn.Linear(1, 1), "parameters()"),
    ):
        with pytest.raises((TypeError, ValueError), match=cause):
            nn.SGD(params, 0.1)
    with pytest.raises(ValueError, match="lr must be"):
        nn.Adam([w], lr=-1)
    with pytest.raises(ValueError, match=r".grad must have shape \(2,\)"):
        v.grad = np.ones(1)


def test_dampening_in_pytorchs_position_is_refused():
    with pytest.raises(ValueError, match="dampening"):
        nn.SGD([nn.Parameter(1.0)], 0.1, 0.9, 0.5)


def test_a_new_optimiser_takes_over_the_momentum():
    w = nn.Parameter(0.0)
    w.grad = np.array(1.0)
    first, second = (nn.SGD([w], lr=1, momentum=0.5) for _ in range(2))
    first.step()
    second.load_state_dict(first.state_dict())
    second.step()
    assert w.item() == -2.5


def test_a_state_dict_has_the_settings_and_fits_only_its_own_kind():
    params = nn.MLP([2, 2]).parameters()
    first, second = SignDescent(params, 0.3, 0.5), SignDescent(params, 1)
    first.calls = 7
    second.load_state_dict(first.state_dict())
    assert (second.lr, second.momentum, second.calls) == (0.3, 0.5, 7)
    for other in nn.Adam(params), SignDescent(params[::-1], 1):
        with pytest.raises(ValueError, match="another optimiser or other parameters"):
            second.load_state_dict(other.state_dict())
    assert second.lr == 0.3


@pytest.mark.parametrize(("limit", "norm"), [(1, 2), (100, 2), (2, 1), (0.5, np.inf)])
def test_clipping_equals_pytorchs(torch, limit, norm):
    ours = [nn.Parameter(x) for x in XS[:3]]
    theirs = [torch.tensor(x, requires_grad=True) for x in XS[:3]]
    for p, q in zip(ours[:2], theirs):
        p.grad, q.grad = p.data.copy(), q.detach().clone()
    expected = torch.nn.utils.clip_grad_norm_(theirs, limit, norm).item()
    assert nn.clip_grad_norm(iter(ours), limit, norm) == pytest.approx(expected, 1e-12)
    assert_all_close([p.grad for p in ours[:2]], [q.grad.numpy() for q in theirs[:2]])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_gradients_that_are_not_finite_are_not_clipped(bad):
    w = nn.Parameter([1.0, 1.0])
    w.grad = np.array([bad, 5.0])
    with pytest.raises(nn.DivergenceError, match=f"norm {bad}"):
        nn.clip_grad_norm(w, 1.0)
    assert not np.isfinite(nn.clip_grad_norm(w, 1.0, error_if_nonfinite=False)) and w.grad[1] == 5


def groups_of(first, second, name):
    own = {"momentum": 0.5} if name == "SGD" else {"betas": (0.5, 0.9), "eps": 1e-3}
    return [{"params": first, "lr": 0.03, **own}, {"params": second, "weight_decay": 0.2}]


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW"])
def test_groups_match_pytorch_under_a_schedule(torch, name):
    ours = [nn.Parameter(x) for x in XS[:2]]
    theirs = [torch.tensor(x, requires_grad=True) for x in XS[:2]]
    optimizer = getattr(nn, name)(groups_of(*ours, name), 0.1)
    reference = getattr(torch.optim, name)(groups_of(*theirs, name), 0.1)
    for grads in XS[:20].reshape(10, 2, 8, 5):
        for p, q, grad in zip(ours, theirs, grads):
            p.grad, q.grad = grad, torch.tensor(grad)
        optimizer.step()
        reference.step()
        optimizer.lr *= 0.9
        for group in reference.param_groups:
            group["lr"] *= 0.9
    assert_all_close([p.data for p in ours], [q.detach().numpy() for q in theirs], 1e-12)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["SGD", "AdamW"])
@pytest.mark.parametrize("backend", ["numpy", pytest.param("native", marks=pytest.mark.slow)])
def test_groups_and_new_activations_compile(name, backend, program):
    if backend == "native":
        program("cc")
    runs = []
    for make in eager_step, lambda *parts: nn.compile_step(*parts, backend):
        first, second = (
            nn.MLP([5, 4, 4], "gelu", 0, float, 0),
            nn.MLP([4, 4, 3], "silu", 0, float, 0),
        )
        model = nn.Sequential(first, nn.GELU("tanh"), nn.LeakyReLU(), second)
        optimizer = getattr(nn, name)(groups_of(first.parameters(), second.parameters(), name), 0.1)
        step = make(model, nn.cross_entropy, optimizer)
        for x, y in zip(XS[:40], YS):
            step(x, y)
            optimizer.lr *= 0.9
        runs.append(weights(model))
    assert_all_close(*runs, 1e-9)


def test_groups_are_checked_shown_and_saved():
    w, v = nn.Parameter(1.0), nn.Parameter(1.0)
    for groups, cause in [
        ([{"params": [w], "decay": 1}], "weight_decay.*decay"),
        ([{"params": [w], "lr": -1}], "lr must be"),
        ([{"params": [w]}, {"params": [v, w]}], "two groups"),
    ]:
        with pytest.raises(ValueError, match=cause):
            nn.Adam(groups)
    first, second = (nn.SGD([{"params": w, "momentum": m}, {"params": v}], 0.1) for m in (0.5, 0))
    second.load_state_dict(first.state_dict())
    assert repr(first) == repr(second) and "'momentum': 0.5" in repr(second)
    assert repr(nn.SGD([w], 0.1)) == "SGD(lr=0.1, momentum=0.0, nesterov=False, weight_decay=0.0)"


def run_loop(calls):
    model = nn.MLP([5, 3], rng=0)
    optimizer, other = nn.SGD(model.parameters(), 0.1), nn.SGD(nn.Linear(1, 1).parameters(), 0.1)
    actions = {
        "zero": optimizer.zero_grad,
        "model.zero": model.zero_grad,
        "fill": lambda: [p.grad.fill(0) for p in model.parameters()],
        "assign": lambda: [setattr(p, "grad", np.ones(p.shape)) for p in model.parameters()],
        "backward": lambda: nn.cross_entropy(model(XS[0]), YS[0]).backward(),
        "clip": lambda: nn.clip_grad_norm(model.parameters(), 0.01),
        "step": optimizer.step,
        "other.step": other.step,
    }
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for call in calls.split() * 4:
            actions[call]()
    return caught


@pytest.mark.parametrize(
    ("calls", "cure"),
    [
        ("backward step", "Call optimizer.zero_grad()"),
        ("backward clip step", "Call optimizer.zero_grad()"),
        ("zero step", "loss.backward()"),
        ("backward zero step", "zero_grad(), then loss.backward(), then step()"),
        ("zero backward other.step", "another model"),
    ],
)
def test_a_wrong_loop_gets_one_warning(calls, cure):
    (warning,) = run_loop(calls)
    assert cure in str(warning.message) and warning.filename == __file__


@pytest.mark.parametrize(
    "calls",
    [
        *("zero backward clip step", "backward step zero", "backward step model.zero"),
        *("backward backward step zero", "backward step fill", "assign step"),
        "backward step zero step",
    ],
)
def test_a_right_loop_gets_no_warning(calls):
    assert not run_loop(calls)


def test_compile_step_refuses_another_models_optimiser():
    with pytest.raises(ValueError, match="none of this model's parameters"):
        nn.compile_step(nn.Linear(1, 1), nn.mse_loss, nn.Adam(nn.Linear(1, 1).parameters()))
