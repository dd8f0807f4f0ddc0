"""Whether a result depends on its grid."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from ift.field import Field
from ift.inference.nonlinear.result import ModelPosterior
from ift.inference.posterior import Posterior
from ift.operators import Operator
from ift.spaces import Space

# What may change, in error bars: on average, and in any one cell; and the error bars' own size.
_MOST_RMS, _MOST_ANYWHERE, _MOST_STD_RATIO = 0.3, 1.0, 1.25


def check_resolution(
    analysis: Callable[..., Posterior | Mapping[str, Posterior]],
    space: Space | Sequence[Space],
    finer: int | Space | Sequence[Space] = 2,
) -> Any:
    """Runs `analysis` on `space` and on a finer one, and measures the change in error bars.

    `analysis(space)` gives the posterior for fixed data, or a dict of several, which each get a
    check. It may take several spaces. `finer` divides the side of each cell, or is the finer space.
    """
    if not callable(analysis) or isinstance(analysis, Operator):
        raise TypeError("the analysis must be a function that takes a space and gives a posterior")
    spaces = _spaces(space)
    finer_spaces = _finer(spaces, finer)
    coarse = _checked(analysis(*spaces))
    fine = _checked(analysis(*finer_spaces))
    pairs = _pairs(coarse, fine)
    if all(a.mean.space in spaces and _same(a.mean, b.mean) for a, b in pairs.values()):
        raise ValueError("the analysis gave the same map twice: it must use the space that it gets")
    checks = ResolutionChecks({name: ResolutionCheck(*pair) for name, pair in pairs.items()})
    return checks if isinstance(coarse, Mapping) else checks[""]


class ResolutionCheck:
    """The posteriors of one quantity on a `coarse` space and on a `fine` one, compared."""

    def __init__(self, coarse: Posterior, fine: Posterior) -> None:
        self.coarse, self.fine = coarse, fine
        space = coarse.mean.space
        self.change = _over(_on(space, fine.mean) - coarse.mean, coarse.std)
        """The fine mean on the coarse cells, less the coarse mean, in the coarse error bars."""
        self.rms = float(np.sqrt(np.mean(self.change.norm() ** 2) / space.volume))
        self.largest = float(np.abs(self.change.values).max())
        uncertain = coarse.std.values > 0
        ratios = _over(_on(space, fine.std), coarse.std).values[uncertain]
        self.std_ratio = float(np.median(ratios)) if ratios.size else 1.0
        """The fine error bars over the coarse ones, in the median."""
        # A median over cells averages out the noise of sampled error bars; one number does not.
        noise = np.hypot(_std_error(coarse), _std_error(fine)) if space.size == 1 else 0
        self._most_std_ratio = _MOST_STD_RATIO * float(np.exp(2 * noise))

    @property
    def passed(self) -> bool:
        """Whether both runs converged, and the coarse space is fine enough."""
        return (
            self._converged
            and self.rms <= _MOST_RMS
            and self.largest <= _MOST_ANYWHERE
            and 1 / self._most_std_ratio <= self.std_ratio <= self._most_std_ratio
        )

    def residual(self, truth: Field | float) -> Field:
        """A simulation's `truth`, at any resolution, less the fine mean, in the fine error bars."""
        mean = self.fine.mean
        values = _on(mean.space, truth) if isinstance(truth, Field) else truth
        return _over(Field(mean.space, values) - mean, self.fine.std)

    @property
    def _converged(self) -> bool:
        return bool(self.coarse.converged and self.fine.converged)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        value, change = "", f"{self.rms:.2f}σ"
        if self.change.values.size > 1:
            change += f" rms and {self.largest:.2f}σ at most"
        else:
            value = f"{self.fine.mean.values.item():.4g} ± {self.fine.std.values.item():.3g}, "
        verdict = "fine enough" if self.passed else "too coarse"
        return (
            f"{value}{verdict if self._converged else 'not converged'}: refining moves the mean "
            f"by {change}, and multiplies the error bars by {self.std_ratio:.2f}"
        )


class ResolutionChecks(dict[str, ResolutionCheck]):
    """The checks of several quantities, by name."""

    @property
    def passed(self) -> bool:
        return all(self.values())

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {check}" for name, check in self.items())


def _spaces(space: Any) -> list[Space]:
    spaces = list(space) if isinstance(space, Sequence) else [space]
    if not spaces or not all(isinstance(part, Space) for part in spaces):
        raise TypeError(f"expected a space or a list of spaces, not {space!r}")
    return spaces


def _finer(spaces: list[Space], finer: Any) -> list[Space]:
    if isinstance(finer, Space | Sequence):
        others = _spaces(finer)
        if len(others) != len(spaces):
            raise ValueError(f"there are {len(spaces)} spaces, but {len(others)} finer ones")
        if others == spaces or any(b.size < a.size for a, b in zip(spaces, others, strict=True)):
            raise ValueError(f"{finer} is not finer than {', '.join(map(repr, spaces))}")
        return others
    if not isinstance(finer, Integral) or finer < 2:
        raise ValueError(f"finer must be a whole number from 2 on, or a space, not {finer!r}")
    others = [space.refined(int(finer)) for space in spaces]
    if others == spaces:
        raise ValueError(f"{spaces[0]} does not define `refined`: pass the finer space as finer=")
    return others


def _checked(result: Any) -> Any:
    parts = list(result.values()) if isinstance(result, Mapping) and result else [result]
    for part in parts:
        if not isinstance(part, Posterior):
            raise TypeError(
                "the analysis must give a posterior, as from .posterior(d), or a dict of them, "
                f"not {type(part).__name__}"
            )
    return result


def _pairs(coarse: Any, fine: Any) -> dict[str, tuple[Posterior, Posterior]]:
    if isinstance(coarse, Mapping):
        return {name: (posterior, fine[name]) for name, posterior in coarse.items()}
    return {"": (coarse, fine)}


def _std_error(posterior: Posterior) -> float:
    """The relative error of a `std` that comes from mirrored samples."""
    return posterior.sample_count**-0.5 if isinstance(posterior, ModelPosterior) else 0.0


def _same(a: Field, b: Field) -> bool:
    return a.space == b.space and np.array_equal(a.values, b.values)


def _on(space: Space, field: Field) -> Field:
    try:
        return field.resample(space)
    except NotImplementedError as error:
        raise ValueError(
            f"cannot compare values on {field.space} with values on {space}: give the posterior "
            "of a field on a space that defines `resample`, or of a fixed set of numbers"
        ) from error


def _over(difference: Field, std: Field) -> Field:
    """The ratio, which is 0 where a value is certain and has not moved."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return Field(difference.space, np.where(difference.values == 0, 0, difference / std))
