"""N⁻¹ on the cells that are seen, in units of the typical noise."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ift.field import Field
from ift.inference.detection.likelihood import LocalLikelihood
from ift.inference.detection.neighbours import close_pairs, coloured
from ift.inference.detection.sources import Sources
from ift.inference.wiener import WienerFilter
from ift.operators import Diagonal, LinearOperator, Mask, Noise
from ift.operators.algebra import Scaled, Sum
from ift.runtime import Array
from ift.spaces import Space, require_same
from ift.spaces.arrays import chunks, compact, describe_bad
from ift.spaces.patches import Patches

_DATA_TOLERANCE, _PROBE_TOLERANCE = 1e-5, 2e-2
# Where nothing is known of the noise but a covariance, this share of it is taken to be white.
_WHITE_SHARE = 1e-6
_LOUD = 1e4


class Site(NamedTuple):
    """A batch of patches, and the templates on which N⁻¹ has to be exact there."""

    patches: Patches
    centres: Array
    reach: float
    templates: Callable[[], Array]


class WhiteNoise:
    """Independent errors of standard deviation `sigma`, which broadcasts to the space."""

    is_local = True

    def __init__(self, space: Space, sigma: Array, seen: Array) -> None:
        self.space, self.seen = space, seen
        sigma = compact(np.broadcast_to(sigma, space.shape))
        valid = np.isfinite(sigma) & (sigma > 0)
        if not valid.all() and (bad := seen & ~valid).any():
            everywhere = np.broadcast_to(sigma, space.shape)
            raise ValueError(
                describe_bad(bad, everywhere, "values of σ are not positive and finite")
            )
        self.unit = float(np.median(sigma[valid][:: 1 + sigma.size // 10_000]))
        weights = np.divide(self.unit, sigma, out=np.zeros(sigma.shape), where=valid)
        weights *= weights
        self.weights = np.broadcast_to(weights if seen.all() else weights * seen, space.shape)

    def weighted(self, data: Array) -> Array:
        """N⁻¹d."""
        values = np.where(self.seen, data, 0.0)
        values *= compact(self.weights)
        values /= self.unit
        return values

    def subtract(self, stamps: Iterable[tuple[Patches, Array]], weighted: Array) -> None:
        """Take sources out of N⁻¹d."""
        for patches, rows in stamps:
            patches.add(-rows * patches.take(self.weights), weighted)

    def localise(self, sites: Sequence[Site], weighted: Array) -> Callable[[int], LocalLikelihood]:
        """A function that gives the likelihood at each site."""

        def at(index: int) -> LocalLikelihood:
            patches = sites[index].patches
            return LocalLikelihood.independent(
                patches, patches.take(weighted), patches.take(self.weights)
            )

        return at

    def gains(self, sources: Sources, rows: Array) -> Array:
        """t†N⁻¹t over Σ weights · t², for each source."""
        return np.ones(len(rows))

    def log_likelihood(self, data: Array) -> float:
        """ln of the density of data that hold only noise."""
        total = 0.0
        for rows in chunks(len(data), data[0].size):
            seen = self.seen[rows]
            weights = self.weights[rows][seen] / self.unit**2
            total += np.sum(weights * data[rows][seen] ** 2 - np.log(weights / (2 * np.pi)))
        return float(-total / 2)


class CorrelatedNoise(WhiteNoise):
    """White noise plus any covariance. N⁻¹ is applied by the Wiener filter's solver."""

    is_local = False

    def __init__(self, sigma: Array, covariance: LinearOperator, seen: Array) -> None:
        space = covariance.domain
        super().__init__(space, sigma, seen)
        R = Mask(space, seen)
        self._filter = WienerFilter(
            R, Noise(R.target, np.broadcast_to(sigma, space.shape)[seen]), covariance
        )
        self._whiten = np.sqrt(self.weights[seen])

    def weighted(self, data: Array) -> Array:
        return self._solve(np.where(self.seen, data, 0.0) / self.unit, _DATA_TOLERANCE)

    def subtract(self, stamps: Iterable[tuple[Patches, Array]], weighted: Array) -> None:
        weighted -= self._solve(self._painted(stamps), _DATA_TOLERANCE)

    def localise(self, sites: Sequence[Site], weighted: Array) -> Callable[[int], LocalLikelihood]:
        """N⁻¹ is solved for on the span of the templates, and is a multiple of white beyond it."""
        white = super().localise(sites, weighted)
        locals_ = [white(index) for index in range(len(sites))]
        bases = []
        for site, local in zip(sites, locals_, strict=True):
            templates = site.templates()
            bases.append(
                _inverse_root(templates @ local.weigh(templates).swapaxes(1, 2)) @ templates
            )
        solved = self._solve_on_patches(sites, bases)

        def at(index: int) -> LocalLikelihood:
            local, basis = locals_[index], bases[index]
            gram = basis @ solved[index].swapaxes(1, 2)
            gain = np.maximum(np.einsum("nii->ni", gram).max(axis=1), 1e-30)[:, None]
            exact = _inverse_root((gram + gram.swapaxes(1, 2)) / 2) @ solved[index]
            scaled = replace(local, weights=gain * local.weights)
            rough = np.sqrt(gain)[..., None] * local.weigh(basis)
            return scaled.with_columns(rough, -1).with_columns(exact, 1)

        return at

    def gains(self, sources: Sources, rows: Array) -> Array:
        fields = (sources.render(row[None], 1e-4) * self.seen for row in rows)
        return np.array(
            [
                np.vdot(t, self._solve(t, _PROBE_TOLERANCE)) / np.vdot(t, self.weights * t)
                for t in fields
            ]
        )

    def log_likelihood(self, data: Array) -> float:
        return float(self._filter.posterior(data[self.seen], rng=0).log_evidence)

    def _solve_on_patches(self, sites: Sequence[Site], bases: list[Array]) -> list[Array]:
        """Patches that lie apart share one solve."""
        centres = np.concatenate([site.centres for site in sites])
        reaches = np.concatenate([np.full(len(site.centres), site.reach) for site in sites])
        pairs = close_pairs(self.space, centres, reaches, centres, reaches, np.sqrt(2))
        counts = [len(basis) for basis in bases]
        colours = coloured(
            pairs.first, pairs.second, np.repeat([b.shape[1] for b in bases], counts)
        )
        by_site = np.split(colours, np.cumsum(counts)[:-1])
        solved = [np.zeros_like(basis) for basis in bases]
        for colour in range(colours.max() + 1):
            turn = [
                (i, np.nonzero(own == colour)) for i, own in enumerate(by_site) if colour in own
            ]
            stamps = []
            for i, chosen in turn:
                rows = np.zeros_like(bases[i][:, 0])
                rows[chosen[0]] = bases[i][chosen]
                stamps.append((sites[i].patches, rows))
            field = self._solve(self._painted(stamps), _PROBE_TOLERANCE)
            for i, chosen in turn:
                solved[i][chosen] = sites[i].patches.take(field)[chosen[0]]
        return solved

    def _painted(self, stamps: Iterable[tuple[Patches, Array]]) -> Array:
        values = np.zeros(self.space.shape)
        for patches, rows in stamps:
            patches.add(rows, values)
        return values

    def _solve(self, values: Array, tolerance: float) -> Array:
        data, result = values[self.seen] * self._whiten, np.zeros(self.space.shape)
        if data.any():
            # The solver is content with an error below the noise, so small input is scaled up.
            gain = _LOUD / np.std(data) if np.ptp(data) else 1.0
            solution = self._filter.solver.route("mean").solve(gain * data[None], tolerance)
            result[self.seen] = solution.x[0] * (self._whiten / gain)
        return result


def noise_on(space: Space, noise: Any, seen: Array, extra: Array | float = 0.0) -> WhiteNoise:
    """The noise that a user gave as σ, a map of σ, or a covariance, plus an `extra` σ."""
    if not isinstance(noise, LinearOperator):
        sigma = noise if np.ndim(noise) == 0 else Field(space, noise).values
        if np.iscomplexobj(sigma) or np.ndim(sigma) > len(space.shape):
            raise ValueError("the noise must be one real σ, a map of σ, or a covariance operator")
        given = compact(np.asarray(sigma, float))
        total = np.asarray(np.hypot(given, extra))
        np.copyto(total, given, where=~(given > 0))  # A bad σ stays bad, and is reported.
        return WhiteNoise(space, total, seen)
    require_same(noise.domain, space, "the noise must lie on the detector's space")
    terms = _terms(noise)
    variance = sum(term.diagonal().values for term in terms if isinstance(term, Diagonal))
    others = [term for term in terms if not isinstance(term, Diagonal)]
    if not others:
        return WhiteNoise(space, np.sqrt(variance + extra**2), seen)
    covariance = Sum(*others) if len(others) > 1 else others[0]
    if len(others) == len(terms):
        variance = _WHITE_SHARE * np.mean(covariance.diagonal(8, rng=0).values)
    return CorrelatedNoise(np.sqrt(variance + extra**2), covariance, seen)


def _terms(covariance: LinearOperator) -> list[LinearOperator]:
    if isinstance(covariance, Scaled) and isinstance(covariance.inner, Sum):
        return [covariance.factor * term for term in _terms(covariance.inner)]
    return (
        [part for term in covariance.terms for part in _terms(term)]
        if isinstance(covariance, Sum)
        else [covariance]
    )


def _inverse_root(gram: Array) -> Array:
    """Rows that whiten the vectors with this Gram matrix; zero for those that depend on others."""
    squares = np.einsum("nii->ni", gram)[:, None]
    lengths = np.sqrt(np.where(squares > 0, squares, np.inf))
    values, vectors = np.linalg.eigh(gram / lengths / lengths.swapaxes(1, 2))
    scales = (values > 1e-6) / np.sqrt(np.maximum(values, 1e-6))
    return scales[..., None] * vectors.swapaxes(1, 2) / lengths
