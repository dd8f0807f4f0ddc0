"""Joint fits of a few sources on each of many patches, with Laplace's evidence."""

import math
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, Self

import numpy as np

from ift.inference.detection.likelihood import LocalLikelihood
from ift.inference.detection.population import Population
from ift.inference.detection.profiles import Gaussian
from ift.inference.detection.ranges import AmplitudePosterior, Uniform
from ift.runtime import Array

POSITION_RANGE = 3.0
"""The side, in widths, of the box of positions that counts as one and the same source."""

_STEP = 1e-6
_SETTLED = 0.05
_MOST_STEPS = 30
_LONGEST_STEP = 0.35
_LARGEST_WALL = 3.0


@dataclass
class Fit:
    """k sources on each of n patches. Each has the parameters (amplitude, *local point).

    The gradient and curvature are per `scales`, the widths of the priors, and the curvature has a
    floor that stands for these. So a parameter that the data do not fix costs no evidence.
    """

    points: Array
    amplitudes: Array
    log_likelihood: Array
    scales: Array
    gradient: Array
    curvature: Array

    def __getitem__(self, chosen: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def __setitem__(self, chosen: Any, other: Self) -> None:
        for field in fields(self):
            getattr(self, field.name)[chosen] = getattr(other, field.name)

    def log_evidence(self, population: Population) -> Array:
        """ln(Z / Z₀) for one source per unit volume."""
        volumes = np.log(self.scales[..., 1:]).sum(axis=(1, 2))
        occam = -0.5 * np.linalg.slogdet(self.curvature / (2 * math.pi))[1]
        return self.log_likelihood + volumes + occam + self._walls(population).sum(axis=1)

    def covariances(self) -> Array:
        """Each source's covariance per `scales`, with the other sources integrated out."""
        count, members, size = self.scales.shape
        whole = np.linalg.inv(self.curvature).reshape(count, members, size, members, size)
        return np.einsum("nkikj->nkij", whole)

    def member_evidences(self, population: Population) -> tuple[Array, Array]:
        """What each source adds to `log_evidence` if the others respond linearly; and its S/N."""
        covariances = self.covariances()
        norm = np.maximum(np.linalg.inv(covariances)[..., 0, 0] - 2 * math.pi, 1e-30)
        amplitude = self.amplitudes / self.scales[..., 0]
        match = self.gradient.reshape(self.scales.shape)[..., 0] + amplitude * norm
        gain = amplitude * (match - 0.5 * amplitude * norm)
        occam = 0.5 * np.linalg.slogdet(2 * math.pi * covariances)[1]
        return gain + occam + self._walls(population) + np.log(self.scales[..., 1:]).sum(
            axis=2
        ), np.abs(match) / np.sqrt(norm)

    def _walls(self, population: Population) -> Array:
        """ln of the factor by which each source's prior limits change Laplace's integral."""
        variances = np.einsum("nkii->nki", self.covariances())
        norms = np.maximum(1 / variances - 2 * math.pi, 0) / self.scales**2
        slopes = self.gradient.reshape(self.scales.shape) / self.scales
        places = np.concatenate([self.amplitudes[..., None], self.points], axis=-1)
        total = np.zeros(self.amplitudes.shape)
        shapes = np.s_[..., population.space.ndim + 1 :]
        for own, limits in ((np.s_[..., :1], population.amplitude), (shapes, Uniform(0, 1))):
            at, slope, norm = places[own], slopes[own], norms[own]
            exact = AmplitudePosterior(slope + at * norm, norm, limits).log_mean - at * (
                slope + at * norm / 2
            )
            laplace = (
                np.sqrt(2 * math.pi * variances[own])
                * self.scales[own]
                / (limits.high - limits.low)
            )
            # A source far outside its prior is left to the flag, not to this correction.
            total += np.clip(exact - np.log(laplace), -_LARGEST_WALL, 1).sum(axis=-1)
        return total


def basis(population: Population, patches: Any, points: Array) -> Array:
    """Each source's template and its change over a tiny step: shape (n, k, parameters, size)."""
    count, members, ndim = points.shape
    steps = _STEP * population.scales(points, POSITION_RANGE)
    nudged = points[:, :, None] + np.eye(ndim + 1, ndim, -1) * steps[:, :, None]
    templates = population.templates(patches, *population.split(nudged.reshape(count, -1, ndim)))
    templates = templates.reshape(count, members, ndim + 1, -1)
    templates[:, :, 1:] -= templates[:, :, :1]
    return templates


def _products(population: Population, local: LocalLikelihood, points: Array) -> tuple[Array, Array]:
    """b†N⁻¹d and every b†N⁻¹b′ for the members b of the `basis`."""
    count, members, ndim = *points.shape[:2], population.space.ndim
    if not (local.is_even and local.is_separable(population)):
        templates = basis(population, local, points).reshape(count, -1, local.weighted.shape[1])
        gram = templates @ local.weigh(templates).swapaxes(1, 2)
        return (templates @ local.weighted[..., None])[..., 0], gram
    # A Gaussian's derivatives are products of one factor for each axis, like the Gaussian itself.
    # The terms are the template, a shift along each axis, and a stretch along each axis.
    shifts, (radius,) = population.split(points)
    shift = _STEP * population.scales(points, POSITION_RANGE)[..., :1] / radius[..., None]
    stretch = population.radius.value(points[..., ndim:] + _STEP) / radius[..., None] - 1
    factors = []
    for axis, offset in enumerate(local.offsets):
        u = (offset.reshape(count, 1, -1) - shifts[..., axis, None]) / radius[..., None]
        terms = np.repeat(Gaussian.factors([u], [np.ones(())])[0][:, :, None], 1 + 2 * ndim, axis=2)
        terms[:, :, 1 + axis] *= shift * u
        terms[:, :, 1 + ndim + axis] *= stretch * u**2
        factors.append(terms.reshape(count, -1, u.shape[2]))
    match, gram = local.separable_products(factors)
    join = _joined_stretches(members, ndim)
    return match @ join, join.T @ gram @ join


@cache
def _joined_stretches(members: int, ndim: int) -> Array:
    """The matrix that adds each member's stretches up to its change of radius."""
    return np.kron(np.eye(members), np.eye(ndim + 2)[np.minimum(np.arange(1 + 2 * ndim), ndim + 1)])


def slopes(population: Population, amplitudes: Array, parameters: int) -> Array:
    """The factors that turn `basis` into the model's derivatives per `Fit.scales`."""
    factors = np.repeat(amplitudes[..., None] / _STEP, parameters, axis=-1)
    factors[..., 0] = population.amplitude.spread(amplitudes)
    return factors.reshape(len(amplitudes), -1)


def evaluate(
    population: Population, local: LocalLikelihood, points: Array, amplitudes: Array | None = None
) -> Fit:
    """The fit at these points, with the best amplitudes unless they are given."""
    match, gram = _products(population, local, points)
    size = 1 + points.shape[2]
    if amplitudes is None:
        prior = population.amplitude
        overlaps = _floored(gram[:, ::size, ::size], 1e-10 / (prior.high - prior.low) ** 2)
        amplitudes = _bounded_solve(overlaps, match[:, ::size], prior.low, prior.high)
    left = match - (gram[:, :, ::size] @ amplitudes[..., None])[..., 0]
    log_likelihood = 0.5 * np.sum(amplitudes * (match + left)[:, ::size], axis=1)
    factors = slopes(population, amplitudes, size)
    scales = np.concatenate(
        [factors[:, ::size, None], population.scales(points, POSITION_RANGE)], -1
    )
    curvature = _floored(gram * factors[:, None] * factors[..., None], 2 * math.pi)
    return Fit(points.copy(), amplitudes, log_likelihood, scales, left * factors, curvature)


def fit(
    population: Population, local: LocalLikelihood, points: Array, low: Array, high: Array
) -> Fit:
    """Maximise the likelihood within bounds by Levenberg–Marquardt steps, all patches at once."""
    best = evaluate(population, local, points)
    active, damping = np.arange(len(points)), np.zeros(len(points))
    for _ in range(_MOST_STEPS):
        now = best[active]
        step, promise = _step(population, now, low[active], high[active], damping[active])
        going = promise > _SETTLED
        if not going.any():
            break
        if not going.all():
            active, local, now, step = active[going], local[going], now[going], step[going]
        trial = evaluate(population, local, now.points + step)
        better = trial.log_likelihood > now.log_likelihood
        best[active[better]] = trial[better]
        damping[active] = np.where(better, damping[active] / 5, 8 * damping[active] + 0.03)
    return best


def free_modes(population: Population, local: LocalLikelihood, fitted: Fit) -> tuple[Array, Array]:
    """The light of fitted sources, and its independent changes, each of unit posterior variance."""
    templates = basis(population, local, fitted.points)
    factors = slopes(population, fitted.amplitudes, templates.shape[2])[..., None]
    whiten = np.linalg.inv(np.linalg.cholesky(fitted.curvature)) * factors.swapaxes(1, 2)
    light = fitted.amplitudes[:, None] @ templates[:, :, 0]
    return light, whiten @ templates.reshape(*factors.shape[:2], -1)


def given_way(population: Population, local: LocalLikelihood, fitted: Fit) -> LocalLikelihood:
    """The likelihood for one more source, to which the fitted ones respond linearly."""
    light, modes = free_modes(population, local, fitted)
    residual = local.plus(-local.weigh(light)[:, 0])
    columns = local.weigh(modes)
    absorbed = (modes @ residual.weighted[..., None]).swapaxes(1, 2)
    return residual.plus(-(absorbed @ columns)[:, 0]).with_columns(columns, -1)


def without(points: Array, members: Array) -> Array:
    """An array of shape (n, k, ...) with one member of each patch left out."""
    count, size = points.shape[:2]
    return points[np.arange(size) != members[:, None]].reshape(count, size - 1, *points.shape[2:])


def _step(
    population: Population, now: Fit, low: Array, high: Array, damping: Array
) -> tuple[Array, Array]:
    """A step of the points, and the gain that it promises."""
    prior, count = population.amplitude, len(damping)

    def room(amplitude: float, points: Array) -> Array:
        to_points = np.clip(
            (points - now.points) / now.scales[..., 1:], -_LONGEST_STEP, _LONGEST_STEP
        )
        to_amplitude = (amplitude - now.amplitudes) / now.scales[..., 0]
        return np.concatenate([to_amplitude[..., None], to_points], axis=-1).reshape(count, -1)

    damped = now.curvature * (1 + damping[:, None, None] * np.eye(now.gradient.shape[1]))
    step = _bounded_solve(damped, now.gradient, room(prior.low, low), room(prior.high, high))
    promise = 0.5 * np.abs(np.sum(step * now.gradient, axis=1))
    return (step.reshape(now.scales.shape) * now.scales)[..., 1:], promise


def _bounded_solve(matrix: Array, rhs: Array, low: Any, high: Any) -> Array:
    """Solve matrix x = rhs, holding at its bound each component that would cross it."""
    held, x = np.zeros(rhs.shape, bool), np.zeros(rhs.shape)
    for _ in range(3):
        system = np.where(held[..., None], np.eye(rhs.shape[1]), matrix)
        free = np.linalg.solve(system, np.where(held, x, rhs)[..., None])[..., 0]
        x = np.clip(free, low, high)
        crossed = (x != free) & ~held
        if not crossed.any():
            break
        held |= crossed
    return x


def _floored(matrix: Array, floor: float) -> Array:
    """The relative part keeps two identical, bright sources from making the matrix singular."""
    eye = np.eye(matrix.shape[-1])
    return matrix * (1 + 1e-10 * eye) + floor * eye
