"""What an estimator knows about a field once it has seen the data."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ift.display import Displayed, Facts, table, value_range
from ift.field import Field
from ift.operators import Operator
from ift.runtime import Array, Seed
from ift.spaces import Spectrum
from ift.spaces.arrays import batch_of, reshaped
from ift.spaces.devices import home_of, namespace, placed

type Spectra = Spectrum | tuple[Spectrum, ...] | None
ONE_SIGMA = 0.6827


def as_spectra(tables: Sequence[Spectrum]) -> Spectra:
    """The one table of a simple space, or those of a product's factors."""
    return tables[0] if len(tables) == 1 else tuple(tables)


def upper_quantile(level: float) -> float:
    """Where the central interval that holds this share ends."""
    if not 0 < level < 1:
        raise ValueError(f"level is a probability between 0 and 1, not {level}")
    return 0.5 + level / 2


class Posterior(Displayed, ABC):
    """A distribution of fields. Costly parts are computed on first use."""

    mean: Field
    """The posterior mean."""
    std: Field
    """The posterior standard deviation of each cell."""
    spectrum: Spectra = None
    """The prior's power spectrum, given or inferred; on a product, one for each factor."""
    noise: float | None = None
    """The standard deviation of the noise, if it was inferred."""
    log_evidence: Any
    """ln p(d), fully normalised."""
    log_evidence_error: Any = 0.0
    """The standard error of `log_evidence`, where that comes from random probes."""
    converged: bool = True
    """False if the fit was cut short."""

    _sample_rng: np.random.Generator | None = None
    """The stream for samples that are asked for without a seed."""

    def samples(self, n: int, rng: Seed = None) -> Field:
        """A batch of `n` fields drawn from the posterior."""
        if operator.index(n) < 1:
            raise ValueError(f"the number of samples must be at least 1, not {n}")
        return self._draw(n, self._sample_rng if rng is None else np.random.default_rng(rng))

    @abstractmethod
    def _draw(self, n: int, rng: Seed) -> Field: ...

    def __repr__(self) -> str:
        # Asking for the mean would start its solve.
        mean = vars(self).get("mean")
        where = "mean not computed yet" if mean is None else mean.space
        return f"Posterior({where}{'' if self.converged else ', not converged'})"

    def _facts(self) -> Facts:
        known = vars(self)
        facts: Facts = {"space": known["mean"].space} if "mean" in known else {}
        parts = ("mean", "std", "spectrum", "noise", "log_evidence", "converged")
        for name in (*parts, *getattr(self, "extra_parts", ())):
            # Looked up on the class, a part that is computed on first use is only its recipe.
            part = known.get(name, getattr(type(self), name, None))
            if hasattr(type(part), "__get__"):
                facts[f".{name}"] = "computed when asked for"
            elif part is not None:
                facts[f".{name}"] = _in_brief(part)
        return facts

    def _repr_html_(self) -> str:
        html = table(["Posterior", ""], self._facts().items())
        if (catalog := vars(self).get("catalog")) is not None:
            html += table(catalog.colnames, catalog)
        return html


def _in_brief(part: Any) -> Any:
    if isinstance(part, Field):
        return value_range(part.values)
    return f"{len(part)} rows" if hasattr(part, "colnames") else part


class StoredPosterior(Posterior):
    """A posterior as it was saved: its maps and numbers, and any `draws` that were kept."""

    def __init__(
        self,
        *,
        mean: Field,
        std: Field,
        spectrum: Spectra = None,
        noise: float | None = None,
        log_evidence: Any = None,
        log_evidence_error: Any = 0.0,
        converged: bool = True,
        draws: Field | None = None,
    ) -> None:
        self.mean, self.std, self.spectrum, self.noise = mean, std, spectrum, noise
        self.log_evidence, self.log_evidence_error = log_evidence, log_evidence_error
        self.converged, self.draws = converged, draws

    def _draw(self, n: int, rng: Seed) -> Field:
        kept = 0 if self.draws is None else len(self.draws)
        if self.draws is None or n > kept:
            raise ValueError(f"this posterior was saved with {kept} samples, so it cannot give {n}")
        return self.draws[:n]


class Estimator(Operator):
    """An operator from data to the posterior mean."""

    @abstractmethod
    def posterior(self, d: Field | ArrayLike, rng: Seed = None) -> Posterior:
        """Everything that the data say about the signal."""

    def apply(self, x: Array) -> Array:
        # Each member of a batch gets a fit of its own. A fixed seed makes this a function.
        members = Field(self.domain, reshaped(x, (-1, *self.domain.shape)))
        means = [placed(self.posterior(d, rng=0).mean.values, x) for d in members]
        return reshaped(
            namespace(x).stack(means), batch_of(x, self.domain.shape) + self.target.shape
        )

    def home_of(self, d: Field | ArrayLike) -> Array | None:
        """Marks the device on which the data lie, so that the solves run there."""
        return home_of(self.accept(d).values)

    def one_data_set(self, d: Field | ArrayLike) -> Field:
        """`d` as a field on the host, for a fit that needs data and cannot take a batch."""
        data = self.accept(d).to_host()
        if data.batch_shape:
            raise ValueError(f"{type(self).__name__}.posterior takes one data set, not a batch")
        if not data.space.size:
            raise ValueError("there are no data: the response sees no cell")
        return data
