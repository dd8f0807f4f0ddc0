"""Wiener-filter problems on the unit box or sphere, with a field of unit variance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

import ift

HOLES, HOLE_SHARE, GAP_SHARE, CUT = 25, 0.22, 0.7, 0.2
PSF_CELLS = 1.5


@dataclass(frozen=True)
class Case:
    """P ∝ (1 + (k / knee)²)^(−slope / 2), seen with noise `sigma`.

    `coverage` is "full", "holes" (a fifth of a grid, or a galactic cut), "gaps" (70% of the cells,
    at random), "PSF" (holes after a Gaussian blur), "uneven" (σ varies smoothly from a tenth of
    `sigma` to ten times it), or a number of scattered points. `is_peaked` adds a bump at five times
    the knee, 30 times as high as the rest is there.
    """

    shape: tuple
    """A grid's; or ("nside", n); or two shapes, for their product."""
    coverage: str | int
    slope: float
    sigma: float
    periodic: bool = False
    is_peaked: bool = False
    knee: float = 4.0

    def __str__(self):
        def size(shape):
            if shape[0] == "nside":
                return f"nside {shape[1]}"
            if isinstance(shape[0], tuple):
                return " × ".join(map(size, shape)) + " product"
            if len(set(shape)) == 1:
                return f"{shape[0]}{['', '²', '³'][len(shape) - 1]}"
            return " × ".join(map(str, shape))

        coverage = self.coverage if isinstance(self.coverage, str) else f"{self.coverage} points"
        spectrum = f"slope {self.slope:g}" + ", peaked" * self.is_peaked
        edges = " periodic" * self.periodic
        return f"{size(self.shape)}{edges}, {coverage}, {spectrum}, σ {self.sigma:g}"

    def space(self):
        if self.shape[0] == "nside":
            return ift.HPSpace(self.shape[1])
        if isinstance(self.shape[0], tuple):
            return ift.ProductSpace(*(ift.RGSpace(s, periodic=self.periodic) for s in self.shape))
        return ift.RGSpace(self.shape, 1 / max(self.shape), periodic=self.periodic)

    def shape_of_spectrum(self, k):
        smooth = (1 + (k / self.knee) ** 2) ** (-self.slope / 2)
        if not self.is_peaked:
            return smooth
        return smooth * (1 + 30 * np.exp(-0.5 * ((k / self.knee - 5) / 0.3) ** 2))


def random_case(rng):
    """A grid of 100 to 600 cells a side or a sphere, with everything else drawn too."""
    shape = tuple(map(int, rng.integers(100, 600, 2)))
    choices = ["holes", "gaps", "uneven", int(10 ** rng.uniform(2, 5))]
    if rng.random() < 0.25:
        shape, choices = ("nside", int(rng.choice([32, 64]))), choices[:3]
    return Case(
        shape,
        choices[rng.integers(len(choices))],
        slope=round(rng.uniform(2.5, 4.5), 1),
        sigma=round(10 ** rng.uniform(-1.3, 0), 2),
        periodic=shape[0] != "nside" and rng.random() < 0.5,
        knee=rng.uniform(4, 7),
    )


class Problem:
    """One simulated data set of a case."""

    def __init__(self, case, rng):
        self.case, self.space = case, (space := case.space())
        self.is_sky = isinstance(space, ift.HPSpace)
        shapes = [case.shape_of_spectrum] * len(space.factors)
        unscaled = ift.Covariance(space, shapes)
        variance = unscaled.diagonal().values.flat[0]
        self.spectra = [lambda k: case.shape_of_spectrum(k) / variance, *shapes[1:]]
        self.positions = self.seen = None
        self.sigma = case.sigma
        if isinstance(case.coverage, int):
            self.positions = rng.uniform(0.01, 0.99, (case.coverage, space.ndim)) * self._extent
        else:
            self.seen = self._seen(rng)
        if case.coverage == "uneven":
            smooth = ift.Covariance(space, [lambda k: np.exp(-(k**2) / 8)] * len(space.factors))
            level = smooth.sample(rng).values.ravel()
            self.sigma = case.sigma * 10 ** (2 * (level - level.min()) / np.ptp(level) - 1)
        R, N, S = self.operators()
        self.truth = S.sample(rng)
        self.data = R(self.truth) + N.sample(rng)
        self.box = S.sqrt.domain.shape

    def operators(self):
        space = self.case.space()
        if self.seen is None:
            R = ift.Interpolation(space, self.positions)
        else:
            R = ift.Mask(space, self.seen)
        if self.case.coverage == "PSF":
            R = R @ ift.Convolution(space, transfer=self.transfer)
        return R, ift.Noise(R.target, self.sigma), ift.Covariance(space, self.spectra)

    def transfer(self, k):
        return np.exp(-2 * (np.pi * k * PSF_CELLS / max(self.space.shape)) ** 2)

    @cached_property
    def exact(self):
        return ift.WienerFilter(*self.operators(), tolerance=1e-5)(self.data).to_host().values

    def error(self, mean):
        return np.linalg.norm(np.asarray(mean) - self.exact) / np.linalg.norm(self.exact)

    @property
    def _extent(self):
        return np.concatenate([np.multiply(f.shape, f.distances) for f in self.space.factors])

    def _seen(self, rng):
        space, coverage = self.space, self.case.coverage
        if coverage in ("full", "uneven"):
            return np.ones(space.shape, bool)
        if coverage == "gaps":
            return rng.random(space.shape) > GAP_SHARE
        if self.is_sky:
            return np.abs(np.cos(space.coordinates()[0])) > CUT
        ball = [2, np.pi, 4 * np.pi / 3][space.ndim - 1]
        radius = (HOLE_SHARE * space.volume / HOLES / ball) ** (1 / space.ndim)
        step = self._extent / space.shape
        axes = np.ix_(*((np.arange(n) + 0.5) * d for n, d in zip(space.shape, step, strict=True)))
        seen = np.ones(space.shape, bool)
        for centre in rng.random((HOLES, space.ndim)) * self._extent:
            seen &= sum((x - c) ** 2 for x, c in zip(axes, centre, strict=True)) > radius**2
        return seen
