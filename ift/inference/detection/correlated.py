"""N⁻¹ for noise that has a correlated part."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ift.inference.detection.likelihood import LocalLikelihood
from ift.inference.detection.neighbours import close_pairs, coloured
from ift.inference.detection.noise import Kind, Site, WhiteNoise
from ift.inference.detection.population import Population
from ift.inference.detection.windows import DATA_TOLERANCE, PROBE_TOLERANCE, Window, Windows, solved
from ift.inference.wiener import WienerFilter
from ift.operators import LinearOperator, Mask, Noise
from ift.runtime import Array
from ift.spaces.patches import Patches

_EVEN = 0.01


class CorrelatedNoise(WhiteNoise):
    """White noise plus any covariance. N⁻¹ is applied by the Wiener filter's solver.

    If the covariance has a `spectrum`, sources on even noise need only a window round them.
    """

    is_local = False

    def __init__(
        self,
        sigma: Array,
        covariance: LinearOperator,
        spectrum: Callable[[Array], Array] | None,
        seen: Array,
    ) -> None:
        space = covariance.domain
        super().__init__(space, sigma, seen)
        R = Mask(space, seen)
        self._filter = WienerFilter(
            R, Noise(R.target, np.broadcast_to(sigma, space.shape)[seen]), covariance
        )
        self._whiten = np.sqrt(self.weights[seen])
        variance = self.unit**2
        self._windows = spectrum and Windows(space, lambda k: spectrum(k) / variance)
        self._is_even = np.abs(self._whiten**2 - 1).max() < _EVEN
        self._margin: float | None = None

    def weighted(self, data: Array) -> Array:
        return self._solve(np.where(self.seen, data, 0.0) / self.unit, DATA_TOLERANCE)

    def subtract(self, stamps: Iterable[tuple[Patches, Array]], weighted: Array) -> None:
        weighted -= self._solve(self._painted(stamps), DATA_TOLERANCE)

    def kinds(
        self, population: Population, centres: Array, reach: float
    ) -> Iterator[tuple[Any, float, Kind]]:
        rest, wider = np.ones(len(centres), bool), reach + self._window_margin(population)
        if wider < math.inf and (patches := self.space.patches(centres, wider)).lattice():
            rest = np.abs(patches.take(self.weights) - 1).max(axis=1) > _EVEN
            least, most = self.space.margins(centres)
            inside = np.minimum(-least, most).min(axis=1) > wider
            for chosen, kind in (inside & ~rest, Kind.INTERIOR), (~inside & ~rest, Kind.EDGE):
                if chosen.any():
                    yield chosen, wider, kind
        if rest.any():
            yield rest, reach, Kind.ANY

    def localise(self, sites: Sequence[Site], weighted: Array) -> Callable[[int], LocalLikelihood]:
        """Where no filter is exact, N⁻¹ is solved for on the span of the templates."""
        others = [index for index, site in enumerate(sites) if site.kind is Kind.ANY]
        whites = [self._white(sites[index].patches, weighted) for index in others]
        bases = [
            _orthonormal(white, sites[index].templates())
            for index, white in zip(others, whites, strict=True)
        ]
        solutions = self._solve_on_patches([sites[index] for index in others], bases)
        ready = {}
        for index, white, basis, exact in zip(others, whites, bases, solutions, strict=True):
            # Beyond the span, N⁻¹ is taken to be a multiple of the white noise's.
            gain = np.einsum("nmi,nmi->nm", basis, exact).max(1, keepdims=True, initial=1e-30)
            ready[index] = _exact_on(replace(white, weights=gain * white.weights), basis, exact)
        # Every solve is done here, because solvers are not to be shared between threads.
        for index, site in enumerate(sites):
            if site.kind is Kind.EDGE:
                local = self._mirrored(site, weighted)
                basis = _orthonormal(local, site.templates())
                ready[index] = _exact_on(local, basis, self._window(site).solve(basis))
        return lambda index: ready.pop(index, None) or self._mirrored(sites[index], weighted)

    def gains(self, population: Population, rows: Array) -> Array:
        if self._windows and self._is_even and self._window_margin(population) < math.inf:
            return np.array([self._windows.gain(population, row) for row in rows])
        fields = (population.render(row[None], 1e-4) * self.seen for row in rows)
        return np.array(
            [
                np.vdot(t, self._solve(t, PROBE_TOLERANCE)) / np.vdot(t, self.weights * t)
                for t in fields
            ]
        )

    def log_likelihood(self, data: Array) -> float:
        return float(self._filter.posterior(data[self.seen], rng=0).log_evidence)

    def _window(self, site: Site) -> Window:
        window = self._windows and self._windows.of(site.patches)
        assert window
        return window

    def _mirrored(self, site: Site, weighted: Array) -> LocalLikelihood:
        return replace(self._white(site.patches, weighted), background=self._window(site).mirrored)

    def _window_margin(self, population: Population) -> float:
        if self._margin is None:
            ends = population.typical(np.array([population.radius.low, population.radius.high]))
            windows = self._windows
            margins = (windows.margin(population, row) if windows else math.inf for row in ends)
            self._margin = max(margins)
        return self._margin

    def _solve_on_patches(self, sites: Sequence[Site], bases: list[Array]) -> list[Array]:
        """Patches that lie apart share one solve."""
        if not sites:
            return []
        centres = np.concatenate([site.centres for site in sites])
        reaches = np.concatenate([np.full(len(site.centres), site.reach) for site in sites])
        pairs = close_pairs(self.space, centres, reaches, centres, reaches, np.sqrt(2))
        counts = [len(basis) for basis in bases]
        colours = coloured(
            pairs.first, pairs.second, np.repeat([b.shape[1] for b in bases], counts)
        )
        by_site = np.split(colours, np.cumsum(counts)[:-1])
        results = [np.zeros_like(basis) for basis in bases]
        for colour in range(colours.max() + 1):
            turn = [
                (i, np.nonzero(own == colour)) for i, own in enumerate(by_site) if colour in own
            ]
            stamps = []
            for i, chosen in turn:
                rows = np.zeros_like(bases[i][:, 0])
                rows[chosen[0]] = bases[i][chosen]
                stamps.append((sites[i].patches, rows))
            field = self._solve(self._painted(stamps), PROBE_TOLERANCE)
            for i, chosen in turn:
                results[i][chosen] = sites[i].patches.take(field)[chosen[0]]
        return results

    def _painted(self, stamps: Iterable[tuple[Patches, Array]]) -> Array:
        values = np.zeros(self.space.shape)
        for patches, rows in stamps:
            patches.add(rows, values)
        return values

    def _solve(self, values: Array, tolerance: float) -> Array:
        data, result = values[self.seen] * self._whiten, np.zeros(self.space.shape)
        result[self.seen] = solved(self._filter, data[None], tolerance)[0] * self._whiten
        return result


def _orthonormal(local: LocalLikelihood, templates: Array) -> Array:
    return _inverse_root(templates @ local.weigh(templates).swapaxes(1, 2)) @ templates


def _exact_on(local: LocalLikelihood, basis: Array, exact: Array) -> LocalLikelihood:
    """The likelihood whose N⁻¹ takes `basis` to `exact`, and is as before at right angles to it."""
    for weighed, sign in (local.weigh(basis), -1), (exact, 1):
        gram = basis @ weighed.swapaxes(1, 2)
        local = local.with_columns(_inverse_root((gram + gram.swapaxes(1, 2)) / 2) @ weighed, sign)
    return local


def _inverse_root(gram: Array) -> Array:
    """Rows that whiten the vectors with this Gram matrix; zero for those that depend on others."""
    squares = np.einsum("nii->ni", gram)[:, None]
    lengths = np.sqrt(np.where(squares > 0, squares, np.inf))
    values, vectors = np.linalg.eigh(gram / lengths / lengths.swapaxes(1, 2))
    scales = (values > 1e-6) / np.sqrt(np.maximum(values, 1e-6))
    return scales[..., None] * vectors.swapaxes(1, 2) / lengths
