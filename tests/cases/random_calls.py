"""Calls of NumPy and SciPy whose shapes and options are drawn at random.

These cover the functions that have no case in operations.py. In a call:

    X("nm")       an input of shape (n, m). A letter is a length from 1 to 3; a digit is itself
    N, M, K       those lengths
    X(".n")       "." is up to two more axes, the same ones for each input
    X("*n")       "*" is some shape that broadcasts to "."
    X("n", 1, 4)  entries between 1 and 4, in the place of -2 and 2
    C(...)        as X, but a constant, so it gets no gradient
    B(...)        a constant mask
    G(...)        as X, with NaN in some places but never in a whole row
    S(".")        a stack of positive definite n by n matrices
    A(".nm")      a stack of matrices whose singular values are far from 0 and from each other
    one(a, b)     a or b; flag() is False or True, and upto(a, b) a whole number from a to b
    axis()        an axis of the latest input; axes() may also be None or a tuple
"""

from random import Random

import numpy as np

from tests.cases.numpy_calls import lines

WORDS = {*"XCBGSA", "one", "flag", "upto", "axis", "axes"}


class Draw:
    """The choices of one example. The first run makes them, and later runs repeat them."""

    def __init__(self, call, seed):
        self.code, self.below = compile(call, call, "eval"), Random(f"{call} {seed}").randrange
        self.rng = np.random.default_rng(self.below(2**32))
        self.made, self.inputs, self.lengths = [], [], {}

    def run(self, modules, inputs=None):
        """The call's result for these inputs. With none, it draws them."""
        self.given = None if inputs is None else iter(inputs)
        self.place = 0
        words = {name: getattr(self, name) for name in self.code.co_names if name in WORDS}
        words |= {x: self.length(x.lower()) for x in "NMK" if x in self.code.co_names}
        return eval(self.code, {"np": np, "written": written, **modules, **words})

    def remembered(self, make):
        if self.given is None:
            self.made.append(make())
        self.place += 1
        return self.made[self.place - 1]

    def one(self, *choices):
        return choices[self.upto(0, len(choices) - 1)]

    def flag(self):
        return self.one(False, True)

    def upto(self, low, high):
        return self.remembered(lambda: low + self.below(high - low + 1))

    def axis(self):
        return self.upto(-len(self.latest), len(self.latest) - 1)

    def axes(self):
        ndim = len(self.latest)
        several = tuple(i - ndim * self.flag() for i in range(ndim) if self.flag())
        return self.one(None, self.axis(), several or None) if ndim else None

    def length(self, letter):
        if letter not in self.lengths:
            self.lengths[letter] = int(letter) if letter.isdigit() else 3 - self.below(3)
        return self.lengths[letter]

    def shape(self, letters):
        shape = [self.length(letter) for letter in letters.lstrip(".*")]
        if letters.startswith((".", "*")):
            batch = [self.length(letter) for letter in "yz"[: self.length("x") - 1]]
            if letters[0] == "*":
                batch = [self.one(n, 1) for n in batch[self.upto(0, len(batch)) :]]
            shape = batch + shape
        self.latest = tuple(shape)
        return self.latest

    def C(self, letters, low=-2, high=2):
        shape = self.shape(letters)
        return self.remembered(lambda: np.asarray(self.rng.uniform(low, high, shape)))

    def X(self, letters, low=-2, high=2):
        value = self.C(letters, low, high)
        if self.given is None:
            self.inputs.append(value)
            return value.copy()
        return next(self.given)

    def B(self, letters):
        return np.asarray(self.C(letters) > 0)

    def G(self, letters):
        gaps = self.C(letters) > 1
        for axis in range(gaps.ndim):  # keeps the first entry of every row, along every axis
            gaps.swapaxes(0, axis)[0] = False
        return self.X(letters) + np.where(gaps, np.nan, 0)

    def S(self, batch):
        root = self.A(f"{batch}nn")
        return root @ np.swapaxes(root, -1, -2)

    def A(self, letters):
        x = self.X(letters, -0.15, 0.15)
        *_, rows, columns = x.shape
        return x + np.eye(rows, columns) * np.arange(1, columns + 1)


def written(x, write, *others):
    """A copy of x, after `write(x, *others)` has changed it in place."""
    x = x * 1
    write(x, *others)
    return x


def each(names, call):
    """The call for each of these names, in the place of NAME."""
    return [call.replace("NAME", name) for name in names.split()]


METHODS = '"linear", "lower", "higher", "nearest", "midpoint", "hazen", "weibull"'
ARITHMETIC = [
    *each("logaddexp2 copysign fmax fmin", 'np.NAME(X("*n"), X("*n"))'),
    *each("fmod divmod", 'np.NAME(X("*n", -9, 9), X("*n", 0.5, 2) * one(1, -1))'),
    *each("modf real real_if_close conjugate sinc", 'np.NAME(X(".") * one(1, 0.01, 3))'),
    *each("fmax fmin", 'np.NAME(G(".n"), X("*n"))'),
    *lines("""
np.float_power(X("*", 0.3, 3), X("*")); np.ldexp(X("*n"), C("*n", -3, 3).astype(int))
np.heaviside(B("*n") * C("*n"), X("*n")); np.nan_to_num(G(".n"), nan=one(0, 2.5))
np.nan_to_num(X(".n") + np.where(B(".n"), np.inf, 0), posinf=X(""))
np.select([B("*n"), B("*n")], [X("*n"), X("*n")], X(""))
np.choose(B("*n") * 1, [X("*n"), X("*n")])
np.piecewise(X(".n"), [B(".n")], [np.sin, one(np.exp, 2.0)])
np.multiply(X(".n"), X("*n"), out=X(".n") * 1, where=B("*n"))
"""),
]
REDUCTIONS = [
    *each(
        "nansum nanprod nanmax nanmin nanmean nanvar nanstd nanmedian",
        'np.NAME(G(".nm"), axes(), keepdims=flag())',
    ),
    *each("median ptp", 'np.NAME(X(".n"), axes(), keepdims=flag())'),
    *each("sum prod", 'np.NAME(X(".n"), axes(), where=B("*n"), initial=X(""))'),
    *each("max min", 'np.NAME(X(".n"), axes(), where=B("*n"), initial=X(""))'),
    *each(
        "mean var std", 'np.NAME(X(".4"), -1, keepdims=flag(), where=B("*4") | [1, 1, 0, 0] > 0)'
    ),
    *each("nancumsum nancumprod", 'np.NAME(G(".n"), one(None, axis()))'),
    *each(
        "cumulative_sum cumulative_prod", 'np.NAME(X(".n"), axis=axis(), include_initial=flag())'
    ),
    *each(
        "add multiply maximum minimum logaddexp hypot",
        'np.NAME.reduce(X(".n"), axis(), keepdims=flag())',
    ),
    *each("add subtract multiply maximum minimum logaddexp", 'np.NAME.accumulate(X(".n"), axis())'),
    f'np.quantile(X(".5"), C(one("", "k"), 0, 1), one(None, -1, 0), method=one({METHODS}))',
    *lines("""
np.quantile(X(".5"), axis=axes(), q=X(one("", "k"), 0, 1), keepdims=flag())
np.percentile(X(".n"), axis=axes(), q=C(one("", "k"), 0, 100), keepdims=flag())
np.nanquantile(G(".4"), axis=axes(), q=C(one("", "k"), 0, 1), keepdims=flag())
np.nanpercentile(G(".4"), axis=axes(), q=C(one("", "k"), 0, 100))
np.cumprod(X(".n") * B("*n") ** flag(), one(None, 0, -1)); np.partition(X(".4"), upto(-4, 3))
np.partition(X("4n"), [0, upto(1, 3)], one(0, None))
np.average(X(".n"), axes(), X(".n", 0.5, 2), flag(), keepdims=flag())
np.average(X(".n"), -1, X("n", 0.5, 2)); np.cov(X("n4"), X("m4"), bias=flag())
np.cov(X("4n"), rowvar=False, ddof=one(0, 1), aweights=X("4", 0.5, 2))
np.corrcoef(X("n5"), one(None, C("m5"))); np.corrcoef(X("5n"), rowvar=False)
np.bincount(C("5", 0, 4).astype(int), X("5"), upto(0, 6))
np.add.reduceat(X(".4"), C("k", 0, 4).astype(int), -1)
one(np.subtract, np.multiply, np.hypot).outer(X("."), X("n"))
"""),
]
SHAPES = [
    *each("fliplr flipud atleast_3d", 'np.NAME(X(".nm"))'),
    *each("array asarray asanyarray ascontiguousarray", 'np.NAME(x := X(".nm").mT, like=x)'),
    *lines("""
np.atleast_3d(X(".")); np.rollaxis(X(".n"), axis(), axis()); np.unstack(X(".n"), axis=axis())
np.rot90(X(".nm"), upto(-4, 4), one((0, 1), (-1, 0))); X(".nm").mT.copy(one("C", "F", "K"))
np.vsplit(X("4n"), one(2, [1], [1, 3])); np.hsplit(X("n4"), one(2, [1], [1, 3]))
np.dsplit(X("nm4"), one(2, [1], [1, 3])); np.broadcast_arrays(X("*n"), X("*n"), X("*1"))
np.meshgrid(X("n"), X("m"), X("k"), indexing=one("xy", "ij"), sparse=flag())
np.dstack([X("."), X(".")]); np.append(X(".n"), X(".m"), one(None, -1))
np.extract(B(".n"), X(".n")); np.compress(B("n"), X(".n"), one(None, -1))
np.resize(X(".n"), one(K, (M, K))); np.diagflat(X("."), upto(-2, 2))
np.delete(X(".3"), one(upto(-3, 2), [0, 2], slice(1, None)), one(None, -1))
np.insert(X(".n"), upto(-N, N), X(""), one(None, -1)); np.insert(X("n"), [0, N, 0], X("3"))
np.block([[X(".nm"), X(".nk")], [X(".km"), X(".kk")]]); np.full((3, M, N), x := X("n"), like=x)
np.apply_along_axis(one(np.cumsum, np.prod, np.diag), arr=X(".n"), axis=axis())
np.lib.stride_tricks.sliding_window_view(X(".4"), K, -1)
np.lib.stride_tricks.sliding_window_view(X("n45"), (M, K), one((1, 2), (2, 1), (2, 2)))
np.pad(X(".n"), (upto(0, 2), upto(0, 2)), constant_values=X(""))
written(X("nm"), np.fill_diagonal, X(one("", "k")), flag())
written(X(".n"), np.copyto, X("*n"), "same_kind", B("*n"))
written(X(".3"), np.put, C("k", -3, 3).astype(int), X("m"))
written(X(".n"), np.putmask, B(".n"), X("k")); written(X(".n"), np.place, B(".n"), X("k"))
written(X(".3"), np.put_along_axis, C(".k", 0, 3).astype(int), X(".k"), -1)
written(X("3n"), one(np.add.at, np.subtract.at), C("k", 0, 3).astype(int), X(one("kn", "n", "")))
"""),
]
SAMPLED = lines("""
np.linspace(X("*"), X("*"), upto(2, 4), flag(), axis=one(0, -1))
np.logspace(X("*"), X("*"), upto(1, 4), flag(), X("", 1.5, 3), axis=one(0, -1))
np.geomspace(X("*", 0.5, 2), X("*", 3, 5), upto(1, 4), flag(), axis=one(0, -1))
np.ediff1d(X(".n"), X("k"), X("m")); np.diff(X(".n"), upto(1, 2), -1, X(""), X(".k"))
np.trapezoid(X(".n"), X(one("n", ".n"))); np.trapezoid(X(".n"), axis=axis(), dx=X(""))
np.gradient(X(".4"), X("", 0.5, 2), axis=-1, edge_order=upto(1, 2))
np.gradient(X("43"), np.cumsum(X("4", 0.5, 2)), np.cumsum(X("3", 0.5, 2)), edge_order=upto(1, 2))
np.interp(X(".", 0, 4), np.cumsum(X("n", 0.5, 2)), X("n"), X(""), X(""))
np.interp(X(".", -9, 9), np.cumsum(X("n", 0.5, 1)), X("n"), period=one(3.5, 5))
np.convolve(X(one("n", "5")), X(one("m", "4")), one("full", "same", "valid"))
np.correlate(X(one("n", "5")), X(one("m", "4")), one("full", "same", "valid"))
np.polyval(X("n"), X(".")); np.polyder(X("5"), upto(0, 3)); np.vander(X("n"), one(None, K), flag())
np.polyfit(np.cumsum(X("5", 0.5, 1)) - 2, X(one("5", "5n")), upto(0, 2), w=X("5", 0.5, 2))
""")
LINEAR_ALGEBRA = [
    *each("vecdot linalg.vecdot", 'np.NAME(X("*n"), X("*n"))'),
    *each("cross linalg.cross", 'np.NAME(X("*3"), X("*3"))'),
    *each("linalg.diagonal linalg.trace", 'np.NAME(X(".33"), offset=upto(-2, 2))'),
    *lines("""
np.vdot(X(".n"), X(".n")); np.kron(X("*n"), X("*m")); np.vecdot(X("nm"), X("nm"), axis=axis())
np.cross(X("3n"), X("n3"), axisa=0, axisc=one(0, -1)); np.linalg.outer(X("n"), X("m"))
np.linalg.matmul(X("*nm"), X("*mk")); np.linalg.matrix_transpose(X(".nm"))
np.linalg.tensordot(X(".n"), X("nm"), axes=one(0, 1)); np.linalg.matrix_power(A(".nn"), upto(-2, 3))
np.linalg.multi_dot([X(one("n", "kn")), X("nm"), X("mk"), X(one("k", "kn"))])
np.linalg.cond(A(".nn"), one(None, 1, -1, 2, -2, "fro", np.inf))
np.linalg.tensorinv(A("nn").reshape(N, 1, N), upto(1, 2))
np.linalg.tensorsolve(A("nn").reshape(N, 1, N), X("n"))
np.linalg.matrix_norm(A(".nm"), keepdims=flag(), ord=one("fro", "nuc", 1, 2, -2, np.inf))
np.linalg.vector_norm(X(".n"), axis=axes(), keepdims=flag(), ord=one(2, 1, 3, np.inf))
np.linalg.eigvalsh(A(".nn"), one("L", "U")); [x**2 for x in np.linalg.eigh(A(".nn"), one("L", "U"))]
[x**2 for x in np.linalg.svd(A(".nm"), full_matrices=False)]; np.linalg.svdvals(A(".nm"))
[x**2 for x in np.linalg.svd(A(one(".nn", ".23", ".32")))]; np.linalg.pinv(A(".nm"))
np.linalg.qr(A(".nm"), one("reduced", "r")); np.linalg.qr(A(one(".nn", ".32")), "complete")
np.linalg.lstsq(A("nm"), X(one("n", "nk")))[:2]; np.linalg.pinv(A("3n") @ A("n3"), 1e-4)
"""),
]
if hasattr(np, "matvec"):  # from NumPy 2.2
    LINEAR_ALGEBRA += lines('np.matvec(X("*nm"), X("*m")); np.vecmat(X("*n"), X("*nm"))')

SPECIAL = [
    *each(
        "erf erfc erfcx erfi dawsn ndtr log_ndtr expit log_expit expm1 rgamma j0 j1 i0 i1 i0e i1e",
        'special.NAME(X(".") * one(1, 2))',
    ),
    *each("erfinv erfcinv ndtri logit", 'special.NAME(X(".", 0.05, 0.95))'),
    *each(
        "gamma gammaln loggamma psi entr log1p y0 y1 k0 k1 k0e k1e", 'special.NAME(X(".", 0.2, 5))'
    ),
    *each("gamma gammaln psi", 'special.NAME(X(".", 0.2, 0.8) - upto(1, 3))'),
    *each(
        "beta betaln poch xlogy xlog1py rel_entr", 'special.NAME(X("*", 0.3, 4), X("*", 0.3, 4))'
    ),
    *each(
        "gammainc gammaincc stdtr jv yv iv kv jve yve ive kve",
        'special.NAME(C("*", 0.3, 4), X("*", 0.5, 4))',
    ),
    *each("yn kn polygamma", 'special.NAME(C("*", 0, 4).astype(int), X("*", 0.5, 4))'),
    *each("gammaincinv gammainccinv", 'special.NAME(C("*", 0.5, 4), X("*", 0.1, 0.9))'),
    *each(
        "betainc betaincc betaincinv betainccinv",
        'special.NAME(C("*", 0.5, 4), C("*", 0.5, 4), X("*", 0.1, 0.9))',
    ),
    *each("softmax log_softmax", 'special.NAME(X(".n"), axes())'),
    *lines("""
special.logsumexp(X(".n"), axes(), keepdims=flag()); special.multigammaln(X(".", 1.5, 4), K)
special.logsumexp(X(".n"), axes(), X("*n", 0.3, 2) * one(1, -1), return_sign=True)
"""),
]
DENSITY, TAIL = 'one("pdf", "logpdf")', 'one("cdf", "logcdf", "sf", "logsf")'
ANY, MASS = f"one({DENSITY}, {TAIL})", f'one("pmf", "logpmf", {TAIL})'
PLACED = 'X("*", -0.2, 0), X("*", 1.2, 2)'  # loc and scale
STATISTICS = [
    *each("norm cauchy laplace logistic", f'getattr(stats.NAME, {ANY})(X("*"), {PLACED})'),
    *each("halfnorm expon", f'getattr(stats.NAME, {ANY})(X("*", 0.2, 3), {PLACED})'),
    *each(
        "lognorm weibull_min",
        f'getattr(stats.NAME, {ANY})(X("*", 0.2, 2), X("*", 0.5, 3), {PLACED})',
    ),
    *each(
        "t gamma chi2", f'getattr(stats.NAME, {DENSITY})(X("*", 0.2, 3), X("*", 1, 4), {PLACED})'
    ),
    *each("t gamma chi2", f'getattr(stats.NAME, {TAIL})(X("*", 0.2, 3), C("*", 1, 4), {PLACED})'),
    f'getattr(stats.beta, {DENSITY})(X("*", 0.1, 0.9), X("*", 1, 4), X("*", 1, 4), {PLACED})',
    f'getattr(stats.beta, {TAIL})(X("*", 0.1, 0.9), C("*", 1, 4), C("*", 1, 4), {PLACED})',
    f'getattr(stats.poisson, {MASS})(C("*", 0, 5) // 1, X("*", 0.5, 4))',
    f'getattr(stats.binom, {MASS})(C("*", 0, 4) // 1, C("*", 4, 9) // 1, X("*", 0.1, 0.9))',
    f'getattr(stats.multivariate_normal, {DENSITY})(X(".n"), X("n"), S(""), flag())',
    'stats.multivariate_normal.entropy(C("n"), S(""))',
    f'getattr(stats.dirichlet, {DENSITY})(special.softmax(X(one("3", "3k")), 0), X("3", 0.5, 3))',
]
SCIPY_LINEAR_ALGEBRA = lines("""
linalg.solve_triangular(A("nn"), X(one("n", "nk")), one(0, "T"), flag(), flag())
linalg.cholesky(S(""), flag())
linalg.cho_solve(linalg.cho_factor(S(""), flag()), X(one("n", "nk")))
linalg.expm(X(".nn")); linalg.sqrtm(S("")); linalg.solve_sylvester(A("nn"), A("mm"), X("nm"))
linalg.solve(S(""), X(one("n", "nk")), flag(), assume_a=one("gen", "pos", "sym"))
linalg.solve_banded((1, 1), X("34", 0.5, 1) * [[1], [4], [1]], X(one("4", "4k")))
linalg.solve_banded(one((0, 2), (2, 0)), X("34", 1, 2), X(one("4", "4k")))
linalg.cho_solve(linalg.cho_factor(S("."), flag()), X(".nk"))
linalg.solve_banded((1, 1), X(".34", 0.5, 1) * [[1], [4], [1]], X(".4k"))
linalg.inv(A(".nn")); linalg.det(X(".nn"))
signal.convolve(X(one("n", "5")), X("m"), one("full", "same", "valid"))
signal.convolve(X("43"), X("nm"), one("full", "same", "valid"))
X(one("n", "kn")) @ one(sparse.csr_array, sparse.csc_matrix)(C("nm") * B("nm"))
""")

CALLS = [
    *ARITHMETIC,
    *REDUCTIONS,
    *SHAPES,
    *SAMPLED,
    *LINEAR_ALGEBRA,
    *SPECIAL,
    *STATISTICS,
    *SCIPY_LINEAR_ALGEBRA,
]
