"""How things show themselves in a notebook: as small tables of facts that are known already."""

from collections.abc import Iterable, Sequence
from html import escape
from numbers import Real
from typing import Any

import numpy as np

from ift.runtime import Array

type Facts = dict[str, Any]

_MOST_ROWS = 20


class Displayed:
    """A subclass lists its `_facts`, and must not start a costly computation to do so."""

    def _facts(self) -> Facts:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return table([type(self).__name__, ""], self._facts().items())


def table(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    """HTML in which every cell is plain text. A long table is cut, and says so."""
    rows = list(rows)
    if len(rows) > _MOST_ROWS:
        rows[_MOST_ROWS:] = [[f"and {len(rows) - _MOST_ROWS} more"]]
    body = "".join(_row("td", row) for row in rows)
    # The classes keep MathJax from reading the dollar signs in a name as mathematics.
    start = '<table class="tex2jax_ignore mathjax_ignore">'
    return f"{start}<thead>{_row('th', header)}</thead><tbody>{body}</tbody></table>"


def value_range(values: Array) -> str:
    """The least and the greatest value, and how many are not finite."""
    sizes = np.abs(values) if np.iscomplexobj(values) else np.asarray(values, float)
    finite = sizes[np.isfinite(sizes)]
    notes = []
    if finite.size:
        low, high = _text(finite.min()), _text(finite.max())
        span = low if low == high else f"{low} to {high}"
        notes.append(f"{span} in modulus" if np.iscomplexobj(values) else span)
    if finite.size < sizes.size:
        notes.append(f"{sizes.size - finite.size} not finite")
    return "; ".join(notes) or "none"


def _row(tag: str, cells: Sequence[Any]) -> str:
    shown = (f'<{tag} style="text-align: left">{escape(_text(cell))}</{tag}>' for cell in cells)
    return f"<tr>{''.join(shown)}</tr>"


def _text(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, Real) and not isinstance(value, int) else str(value)
