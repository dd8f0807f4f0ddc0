# %% [markdown]
# # 8. Your own operator, space and algorithm
#
# Each of the three takes about ten lines, and then works with everything else.
#
# ## An operator
#
# A slow thermometer reports a weighted mean of the recent past,
#
#     (R s)(t) = ∫ s(u) exp(−(t − u)/τ) du / τ    over u < t.
#
# On a grid that is the recursion y[i] = q·y[i − 1] + (1 − q)·s[i], with q = exp(−Δt/τ). You write
# the map and its plain transpose on arrays, and the base class adds the weights of the adjoint.
# Work along the *last* axes, so that batches pass through. The transpose of a filter that looks
# back is the same filter run backwards in time.

# %%
import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter

import ift

rng = np.random.default_rng(8)


class Lag(ift.LinearOperator):
    def __init__(self, space, tau):
        super().__init__(space)
        self.q = np.exp(-space.distances[0] / tau)

    def apply(self, x):
        return lfilter([1 - self.q], [1, -self.q], x, axis=-1)

    def apply_transpose(self, y):
        return self.apply(y[..., ::-1])[..., ::-1]


hour = ift.RGSpace(300)
lag = Lag(hour, tau=0.08)
ift.testing.check_operator(lag)

# %% [markdown]
# Always run `check_operator`: a wrong transpose gives plausible, wrong maps. Now the Wiener filter
# can undo the lag.


# %%
def spectrum(k):
    return 0.2 * (1 + (k / 3) ** 2) ** -2


S, N = ift.Covariance(hour, spectrum), ift.Noise(hour, 0.05)
temperature = S.sample(rng)
readings = lag(temperature) + N.sample(rng)
sharpened = ift.WienerFilter(lag, N, S).posterior(readings)

axes = ift.plot(sharpened, truth=temperature).axes[0]
axes.plot(*hour.coordinates(), readings.values, "k.", markersize=2, label="readings")
axes.set(xlabel="time (hours)", ylabel="temperature (K above the mean)")
axes.legend()
plt.show()

# %% [markdown]
# ## A space
#
# A space needs a `shape` and `weights`. For spectra it also needs waves that are orthonormal under
# those weights, each with a wavenumber. A string of length 1 that is fixed at both ends has the
# waves √2 sin(πnx), with n/2 cycles per unit length.


# %%
class String(ift.Space):
    def __init__(self, cells):
        self.shape, self.weights = (cells,), np.full(cells, 1 / (cells + 1))
        self.n = np.arange(1, cells + 1)
        self.waves = np.sqrt(2) * np.sin(np.pi * np.outer(self.n, self.n * self.weights))

    def coordinates(self):
        return (self.n * self.weights,)

    @property
    def harmonic(self):
        return ift.HarmonicSpace(self.n / 2)

    def to_harmonic(self, values):
        return (values * self.weights) @ self.waves.T

    def from_harmonic(self, coefficients):
        return coefficients @ self.waves


string = String(200)
on_string = ift.Covariance(string, spectrum)
ift.testing.check_operator(on_string)
ift.plot(on_string.sample(rng, 5), title="Every sample goes to zero at both ends")
plt.show()

# %% [markdown]
# ## An algorithm
#
# One wild datum drags a Wiener filter far off, since Gaussian noise has no outliers. Student's t
# distribution has. It is a Gaussian whose variance is uncertain for each datum, which suggests an
# algorithm: filter, give each datum the variance (ν σ² + r²)/(ν + 1) from its residual r, and
# repeat. This climbs to a peak of the posterior. Its error bars take the last variances as known.


# %%
def robust_filter(R, S, d, sigma, nu=4, steps=15):
    variance = sigma**2
    for _ in range(steps):
        posterior = ift.WienerFilter(R, ift.Noise(R.target, np.sqrt(variance)), S).posterior(d)
        variance = (nu * sigma**2 + (d - R(posterior.mean)).values ** 2) / (nu + 1)
    return posterior


def errors_with_outliers(S):
    """The rms errors of the Wiener and the robust filter, if a tenth of the data are wild."""
    space = S.domain
    R = ift.Mask(space, rng.random(space.shape) < 0.7)
    truth, N = S.sample(rng), ift.Noise(R.target, 0.1)
    d = R(truth) + N.sample(rng) + 3.0 * (rng.random(R.target.shape) < 0.1)
    means = ift.WienerFilter(R, N, S)(d), robust_filter(R, S, d, 0.1).mean
    return [(mean - truth).norm() / np.sqrt(space.volume) for mean in means]


plain, robust = errors_with_outliers(on_string)
print(f"rms error: Wiener {plain:.2f}, robust {robust:.2f}")

# %% [markdown]
# ## Exercises
#
# 1. Forget to reverse time in `Lag.apply_transpose`. What does `check_operator` say?
# 2. With P(k) = 1/(2πk)², a field on the string is a random walk that returns to zero, whose
#    variance is x(1 − x). Check your space against that.
# 3. Run the robust filter on the sphere. How many of its lines change?

# %%
# Your answers go here.

# %% [markdown]
# ## Solutions
#
# **1.**


# %%
class Careless(Lag):
    def apply_transpose(self, y):
        return self.apply(y)


complaint = ""
try:
    ift.testing.check_operator(Careless(hour, 0.08))
except AssertionError as error:
    complaint = str(error)
print(complaint)
assert "transpose" in complaint

# %% [markdown]
# **2.** They agree but for the waves beyond the 200th.

# %%
(x,) = string.coordinates()
bridge = ift.Covariance(string, lambda k: (2 * np.pi * k) ** -2.0).diagonal()
assert np.allclose(bridge.values, x * (1 - x), atol=1e-3)

# %% [markdown]
# **3.** None.

# %%
on_sky = ift.Covariance(ift.HPSpace(8), lambda ell: (1 + (ell / 4) ** 2) ** -3.0)
plain_sky, robust_sky = errors_with_outliers(on_sky)
print(f"rms error: Wiener {plain_sky:.2f}, robust {robust_sky:.2f}")
assert robust_sky < plain_sky / 2
