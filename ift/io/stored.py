"""Results as a JSON tree and named arrays, nested to any depth, and back."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from ift.field import Field
from ift.inference import Posterior, StoredPosterior
from ift.runtime import Array
from ift.sampling import NestedResult
from ift.spaces import ProductSpace, Space, Spectrum

_POSTERIOR_PARTS = (
    *("mean", "std", "spectrum", "noise"),
    *("log_evidence", "log_evidence_error", "converged"),
)
_SPECTRUM_PARTS = ("k", "power", "lower", "upper")


class Encoder:
    """Turns things into JSON nodes, and gathers their `arrays` under dotted names.

    A posterior is stored with `samples` draws, and with the attributes that its class lists in
    `extra_parts`, which may be anything that can be stored, other posteriors too.
    """

    def __init__(self, samples: int) -> None:
        self.samples = samples
        self.arrays: dict[str, Array] = {}

    def encode(self, thing: Any, name: str) -> Any:
        if isinstance(thing, np.generic):
            thing = thing.item()
        if thing is None or isinstance(thing, bool | int | float | str):
            return thing
        if isinstance(thing, np.ndarray):
            if name in self.arrays:
                raise ValueError(f"two arrays would both be stored as {name!r}: rename one")
            self.arrays[name] = thing
            return {"type": "array", "name": name}
        kind, parts = self._take_apart(thing)
        nodes = {key: self.encode(part, f"{name}.{key}") for key, part in parts.items()}
        return {"type": kind, "parts": nodes}

    def _take_apart(self, thing: Any) -> tuple[str, dict[str, Any]]:
        if isinstance(thing, dict) and all(isinstance(key, str) for key in thing):
            return "dict", thing
        if isinstance(thing, tuple | list):
            kind = "list" if isinstance(thing, list) else "tuple"
            return kind, {str(index): item for index, item in enumerate(thing)}
        if isinstance(thing, Space):
            return "space", {"class": type(thing).__name__, "parameters": thing.parameters()}
        if isinstance(thing, Field):
            return "field", {"space": thing.space, "values": thing.to_host().values}
        if isinstance(thing, Spectrum):
            return "spectrum", {part: getattr(thing, part) for part in _SPECTRUM_PARTS}
        if isinstance(thing, Posterior):
            return "posterior", self._posterior_parts(thing)
        if isinstance(thing, NestedResult):
            return "nested", dict(zip(("meta", "arrays"), thing.to_arrays(), strict=True))

        from astropy.table import Table

        if isinstance(thing, Table):
            # ECSV keeps units, masks and descriptions.
            thing.write(text := io.StringIO(), format="ascii.ecsv")
            return "table", {"ecsv": np.frombuffer(text.getvalue().encode(), np.uint8)}
        raise TypeError(f"ift.save cannot store a {type(thing).__name__}")

    def _posterior_parts(self, posterior: Posterior) -> dict[str, Any]:
        parts = {name: getattr(posterior, name) for name in _POSTERIOR_PARTS}
        if isinstance(posterior, StoredPosterior):
            parts["draws"] = posterior.draws
        else:
            parts["draws"] = posterior.samples(self.samples) if self.samples else None
        extras = getattr(posterior, "extra_parts", ())
        return parts | {"extras": {name: getattr(posterior, name) for name in extras}}


def decode(node: Any, arrays: dict[str, Array]) -> Any:
    """The thing that `Encoder.encode` turned into `node` and `arrays`."""
    if not isinstance(node, dict):
        return node
    if node["type"] == "array":
        return arrays[node["name"]]
    parts = {key: decode(part, arrays) for key, part in node["parts"].items()}
    return _BUILDERS[node["type"]](parts)


def _space(parts: dict[str, Any]) -> Space:
    name, parameters = parts["class"], parts["parameters"]
    if name == ProductSpace.__name__:
        return ProductSpace(*parameters["factors"])
    # Only classes that are already defined: a file never causes an import.
    kind = next((kind for kind in _subclasses(Space) if kind.__name__ == name), None)
    if kind is None:
        raise ValueError(f"the file holds a space of class {name}: import that class first")
    if kind.parameters is not Space.parameters:
        return kind(**parameters)
    # The default parameters are attributes, which the constructor need not take.
    space = kind.__new__(kind)
    vars(space).update(parameters, _built_from=tuple(parameters))
    return space


def _subclasses(kind: type[Space]) -> Iterator[type[Space]]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def _posterior(parts: dict[str, Any]) -> StoredPosterior:
    extras = parts.pop("extras")
    posterior = StoredPosterior(**parts)
    vars(posterior).update(extras, extra_parts=tuple(extras))
    return posterior


def _table(parts: dict[str, Any]) -> Any:
    from astropy.table import Table

    return Table.read(parts["ecsv"].tobytes().decode().split("\n"), format="ascii.ecsv")


_BUILDERS: dict[str, Any] = {
    "dict": dict,
    "list": lambda parts: list(parts.values()),
    "tuple": lambda parts: tuple(parts.values()),
    "space": _space,
    "field": lambda parts: Field(**parts),
    "spectrum": lambda parts: Spectrum(**parts),
    "posterior": _posterior,
    "nested": lambda parts: NestedResult.from_arrays(**parts),
    "table": _table,
}
