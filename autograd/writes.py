"""Notice when an array is overwritten between the forward and the backward pass."""

from autograd.graph import Node, clock, describe


class Writes:
    """When memory was last written, so that backward can refuse values that have changed."""

    def __init__(self) -> None:
        self.latest = -1
        # Keyed by id. A reused id is harmless: its new owner is younger than the old write.
        self.times: dict[int, int] = {}

    def note(self, written: object) -> None:
        self.latest = self.times[id(self.owner(written))] = next(clock)

    def note_owners(self, ids: list[int]) -> None:
        now = self.latest = next(clock)
        for owner in ids:
            self.times[owner] = now

    def since(self, time: int, thing: object) -> bool:
        return self.times.get(id(self.owner(thing)), -1) > time

    @staticmethod
    def owner(thing: object) -> object:
        """Views of one array share its record."""
        while (base := getattr(thing, "base", None)) is not None:
            thing = base
        return thing


writes = Writes()


def check_unchanged(node: Node, on_tensors: bool) -> None:
    """Refuse a node whose saved values were overwritten after the forward pass."""
    for tensor, value in zip((*node.inputs, node), (*node.values, node._data)):
        if isinstance(tensor, Node) and (
            writes.since(node.time, value) or (on_tensors and writes.since(node.time, tensor))
        ):
            raise RuntimeError(
                f"{describe([tensor])} was changed after {node.op and node.op.name} used it, so "
                "its gradient would be wrong. Call backward() before the update, or compute the "
                "result again after it."
            )
