"""Run a Program on a batch of examples. Importing a file of rules registers them."""

from autograd.transforms.batching import keys, rules
from autograd.transforms.batching.replay import Args, Batch, rule_of, run_batched, stacked

__all__ = ["Args", "Batch", "keys", "rule_of", "rules", "run_batched", "stacked"]
