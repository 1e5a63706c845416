"""The conditions under which a recording is true, written as Python source.

They are joined into one flat `and`, because a call of compiled code may last only microseconds.
The user's objects reach this source only under made-up names, such as `_7`.
"""

from typing import Any

from autograd.program.guards.pins import GONE, same


class Guards:
    def __init__(self) -> None:
        self.namespace: dict[str, Any] = {"same": same, "__name__": __name__}
        self.conditions: dict[str, str] = {}  # source -> what it is about, in the user's words
        self._names: dict[int, str] = {}

    def name(self, thing: Any) -> str:
        """The name under which the source can use this object."""
        name = self._names.setdefault(id(thing), f"_{len(self._names)}")
        self.namespace[name] = thing
        return name

    def require(self, label: str, template: str, *things: Any) -> None:
        """Add a condition, with the things' names in place of {0}, {1} and so on."""
        self.conditions.setdefault(template.format(*map(self.name, things)), label)

    def first_broken(self, **variables: Any) -> str | None:
        """What has changed. This is slow, so it is only for messages."""
        for condition, label in self.conditions.items():
            try:
                if not eval(condition, self.namespace, variables):
                    return label
            except GONE:
                return label
        return None
