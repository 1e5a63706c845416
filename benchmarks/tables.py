"""Turn rounds of measurements into Markdown: always the median, with the range."""

from statistics import median


def table(header, rows):
    lines = (header, ["---"] + ["--:"] * (len(header) - 1), *rows)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def engines_in(rounds):
    return list(dict.fromkeys(engine for results in rounds for engine in results))


def values(rounds, engine, key):
    """One engine's figure in every round that it took part in."""
    return [results[engine][key] for results in rounds if engine in results]


def speedups(rounds, engine, peer, key):
    """The peer's time over the engine's. Each ratio is taken within one round."""
    return [r[peer][key] / r[engine][key] for r in rounds if engine in r and peer in r]


def middle(numbers, form=".2f"):
    return format(median(numbers), form)


def spread(numbers, form=".2f"):
    """The median and the range, as in "**2.10** (1.72-2.61)"."""
    return f"**{middle(numbers, form)}** ({min(numbers):{form}}-{max(numbers):{form}})"
