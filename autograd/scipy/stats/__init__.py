"""scipy.stats: densities and tail probabilities that take Tensors, for likelihoods."""

import functools
import inspect
import sys
from typing import Any

import numpy as np
from scipy import stats

from autograd.graph import Value
from autograd.numpy.wrapping import names_of, refusing_by_name
from autograd.scipy.stats.families import FAMILIES
from autograd.scipy.stats.multivariate import Dirichlet, MultivariateNormal
from autograd.support.operands import holds_tensor

OURS: dict[str, Any] = {family.theirs.name: family for family in FAMILIES}
OURS |= {"multivariate_normal": MultivariateNormal(), "dirichlet": Dirichlet()}


class Distribution:
    """Stands for one of SciPy's distributions. A method that gets a Tensor is ours, if we have it.

    Args:
        name: SciPy's name for the family.
        frozen: the parameters that were filled in, by position and by name.
    """

    _parts = ("frozen",)  # what `compile` watches

    def __init__(self, name: str, frozen: tuple[Any, dict[str, Value]] | None = None) -> None:
        vars(self).update(name=name, frozen=frozen)

    def __call__(self, *parameters: Value, **named: Value) -> "Distribution":
        """Fill in the parameters, as in `norm(mean, spread).logpdf(x)`."""
        family = getattr(stats, self.name)
        if isinstance(family, stats.rv_continuous | stats.rv_discrete):
            return Distribution(self.name, (parameters, named))  # SciPy's is slow to make, so wait
        named = inspect.signature(family).bind(*parameters, **named).arguments
        frozen = Distribution(self.name, ((), named.pop("kwds", {}) | named))
        if not holds_tensor([*named.values()]):
            _ = frozen._theirs  # SciPy checks the parameters now
        return frozen

    @functools.cached_property
    def _theirs(self) -> Any:
        """SciPy's own object. It is made once, since it holds the state of the random numbers."""
        family = getattr(stats, self.name)
        freeze = refusing_by_name(f"this use of {self.name}", family)
        return freeze(*self.frozen[0], **self.frozen[1]) if self.frozen else family

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """SciPy's functions, such as `fit`, check what they get with isinstance."""
        parameters, named = self.frozen or ((), {})
        return type(self if holds_tensor([parameters, *named.values()]) else self._theirs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        ours = getattr(OURS.get(self.name), name, None)
        if name[0] == "_" or not (ours and hasattr(getattr(stats, self.name), name)):
            found = getattr(self._theirs, name)
            is_method = inspect.isroutine(found)
            return refusing_by_name(f"{self.name}.{name}", found) if is_method else found
        parameters, named = self.frozen or ((), {})
        named = {key: value for key, value in named.items() if key != "seed"}

        def method(*args: Value, **kwargs: Value) -> Value:
            if not holds_tensor([args, parameters, *kwargs.values(), *named.values()]):
                return getattr(self._theirs, name)(*args, **kwargs)
            with np.errstate(all="ignore"):  # formulas also run where they are not selected
                return ours(*args, *parameters, **kwargs, **named)

        return method if self.frozen else functools.wraps(getattr(self._theirs, name))(method)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._theirs, name, value)

    def __reduce__(self) -> Any:
        return _named, (self.name, self.frozen), vars(self) if self.frozen else None


def _named(name: str, frozen: Any) -> Distribution:
    """Pickles call this."""
    return Distribution(name, frozen)


__getattr__ = names_of(stats, globals())

for _name, _family in vars(stats).items():
    if hasattr(_family, "rvs") and not inspect.isclass(_family):
        _ours = globals()[_name] = Distribution(_name)
        vars(_ours).update(__doc__=_family.__doc__, __signature__=inspect.signature(_family))
    if _name in OURS:  # HIPS autograd has a module for each: `import autograd.scipy.stats.norm`
        sys.modules[f"{__name__}.{_name}"] = globals()[_name]
