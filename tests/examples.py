"""Small spaces and spectra that many tests share, and dense algebra to check against."""

import numpy as np

import ift


class Interval(ift.Space):
    """A user's own space: [−1, 1] on Gauss-Legendre nodes, with Legendre polynomials."""

    def __init__(self, size):
        self.shape = (size,)
        self.nodes, self.weights = np.polynomial.legendre.leggauss(size)
        self.basis = np.polynomial.legendre.legvander(self.nodes, size - 1)
        self.basis *= np.sqrt(np.arange(size) + 0.5)

    @property
    def harmonic(self):
        return ift.HarmonicSpace(np.arange(self.size))

    def to_harmonic(self, values):
        return (values * self.weights) @ self.basis

    def from_harmonic(self, coefficients):
        return coefficients @ self.basis.T


SPACES = {
    "line": ift.RGSpace(40, 0.05, origin=-0.3),
    "circle": ift.RGSpace(33, periodic=True),
    "image": ift.RGSpace((9, 12), (0.1, 0.06)),
    "torus": ift.RGSpace((8, 9), (0.1, 0.15), periodic=True),
    "cylinder": ift.RGSpace((7, 10), periodic=(False, True)),
    "cube": ift.RGSpace((4, 5, 6), 0.25),
    "healpix": ift.HPSpace(3),
    "gauss-legendre": ift.GLSpace(6),
    "points": ift.DataSpace((4, 5)),
    "sphere×energy": ift.ProductSpace(ift.HPSpace(1), ift.RGSpace(7)),
    "circle×sphere": ift.ProductSpace(ift.RGSpace(4, periodic=True), ift.GLSpace(3)),
    "channels×line": ift.ProductSpace(ift.DataSpace(3), ift.RGSpace(16)),
    "custom": Interval(24),
}


def smooth(k):
    return (1 + (k / 2) ** 2) ** -2.0


def covariance(space, spectrum=smooth):
    return ift.Covariance(space, [spectrum] * len(space.factors))


def unit_covariance(space, spectrum):
    variance = ift.Covariance(space, spectrum).diagonal().values.mean()
    return ift.Covariance(space, lambda k: spectrum(k) / variance)


def power_law(slope, knee=4.0):
    return lambda k: (1 + (k / knee) ** 2) ** (-slope / 2)


def with_holes(space, rng, count=8, radius=0.1):
    positions = space.positions()
    centres = rng.random((count, 1, space.ndim))
    return (space.distance(positions, centres) > radius).all(axis=0).reshape(space.shape)


def kernel_matrix(op):
    return op.matrix() / np.ravel(op.domain.weights)


def dense_posterior(R, N, S, d):
    """Mean, standard deviation and log evidence, by the textbook formulae in data space."""
    from scipy.stats import multivariate_normal

    response, prior, noise, data = R.matrix(), kernel_matrix(S), kernel_matrix(N), d.values.ravel()
    if R.target.is_complex:
        response, data = np.vstack([response.real, response.imag]), np.r_[data.real, data.imag]
        noise = np.kron(np.eye(2), noise.real)
    total = response @ prior @ response.T + noise
    gain = np.linalg.solve(total, response @ prior).T
    variance = prior.diagonal() - np.sum(gain * (prior @ response.T), axis=1)
    shape = R.domain.shape
    evidence = multivariate_normal(cov=total).logpdf(data) if len(data) < 600 else None
    if evidence is None:
        misfit = data @ np.linalg.solve(total, data)
        evidence = -(misfit + np.linalg.slogdet(2 * np.pi * total)[1]) / 2
    return (gain @ data).reshape(shape), np.sqrt(variance).reshape(shape), evidence


def relative_error(found, expected):
    return np.linalg.norm(np.asarray(found) - np.asarray(expected)) / np.linalg.norm(expected)
