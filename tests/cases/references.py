"""What our own operations mean, in plain Python. None of this shares code with them."""

import math

ENTRYWISE = {
    "identity": lambda x: x,
    "relu": lambda x: x if x > 0 else 0,
    "sigmoid": lambda x: math.exp(x) / (math.exp(x) + 1),
    "one_minus_sigmoid": lambda x: (1 - math.tanh(x / 2)) / 2,
    "softplus": lambda x: math.log(1 + math.exp(x)),
    "sech_squared": lambda x: 1 - math.tanh(x) ** 2,
    "softmax_of_pair": lambda a, b: math.exp(a) / (math.exp(a) + math.exp(b)),
    "divide_or_zero": lambda a, b: a / b if b else 0,
    "divide_keeping_zero": lambda a, b: a / b if a else 0,
    "log_or_zero": lambda x: math.log(x) if x else 0,
    "weigh": lambda w, x: w * x,
    "keep": lambda x, share: x * share,
    "xlogy": lambda x, y: x * math.log(y) if x else 0,
    "exponent_minus_one": lambda p, x: p - 1 if p or x else 0,
    "share_of_maximum": lambda a, b: 0.5 if a == b else int(a > b),
    "equals_extreme": lambda x, extreme: x == extreme,
    "within_one": lambda x: sorted([-1, x, 1])[1],
}


def _softmax(row):
    return [math.exp(x) / sum(map(math.exp, row)) for x in row]


ALONG_ROWS = {
    "softmax": _softmax,
    "softmax_or_zero": _softmax,
    "log_softmax": lambda row: [math.log(p) for p in _softmax(row)],
    "logsumexp": lambda row: [math.log(sum(map(math.exp, row)))],
    "centered": lambda row: [x - sum(row) / len(row) for x in row],
    "unit_vector": lambda row: [x / math.hypot(*row) for x in row],
    "product_of_others": lambda row: [math.prod(row[:i] + row[i + 1 :]) for i in range(len(row))],
}

# name: (inputs, options, result)
OTHERS = {
    "linear": (([[1.0, 2], [0, -1]], [[1.0, 10]], [0.5]), {}, [[21.5], [-9.5]]),
    "pick": (([[1.0, 2, 3], [4, 5, 6]], [2, 0]), {}, [3, 4]),
    "one_hot": (([2, 0],), {"classes": 3}, [[0, 0, 1], [1, 0, 0]]),
    "scatter_add": (([1.0, 2, 4], [2, 0, 2]), {"shape": (4,), "lengths": (2,)}, [2, 0, 5, 0]),
    "overlap_add": (([[1.0, 2], [10, 20], [100, 200]],), {"axis": 0}, [1, 12, 120, 200]),
    "mean_over_ties": (([1.0, 2, 7], [5, 5, 6]), {"axis": 0}, [1.5, 1.5, 7]),
    "cofactors": (([[1.0, 2], [3, 6]],), {}, [[6, -3], [-2, 1]]),
}
