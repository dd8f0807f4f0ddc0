# %% [markdown]
# # 4. From the line to the sphere
#
# The derivation of lesson 3 never said what x is. It needed a scalar product, and waves to give
# the spectrum a meaning. A space supplies both, so one function serves every geometry.

# %%
import matplotlib.pyplot as plt
import numpy as np

import ift

rng = np.random.default_rng(4)


def observe_and_filter(space, spectrum, seen):
    S = ift.Covariance(space, spectrum)
    R = ift.Mask(space, seen)
    N = ift.Noise(R.target, sigma=0.3)
    truth = S.sample(rng)
    return truth, ift.WienerFilter(R, N, S).posterior(R(truth) + N.sample(rng), rng)


# %% [markdown]
# ## A line and a plane
#
# `Mask` keeps the cells where `seen` is true. Axes are in array order, so an image's coordinates
# come as (y, x). Edges are open: nothing wraps round unless you ask for `periodic=True`.

# %%
line = ift.RGSpace(256)
(x,) = line.coordinates()
truth, on_line = observe_and_filter(
    line, lambda k: 0.2 / (1 + (k / 3) ** 2) ** 2, abs(x - 0.5) > 0.1
)
ift.plot(on_line, truth=truth)

plane = ift.RGSpace((32, 48), 1 / 32)
y, x = plane.coordinates()
hole = np.hypot(x - 1, y - 0.4) < 0.2
truth, on_plane = observe_and_filter(plane, lambda k: 0.07 / (1 + (k / 3) ** 2) ** 3, ~hole)
ift.plot(on_plane, truth=truth)
plt.show()

# %% [markdown]
# ## The sphere
#
# HEALPix divides the unit sphere into 12·nside² cells of equal area. A position is (θ, φ): the
# angle from the north pole, and the longitude. The waves are the spherical harmonics. Their
# wavenumber is the multipole ℓ, about 180° over the size of a spot, and their spectrum is called
# C_ℓ. There are 2ℓ + 1 of them for each ℓ, so the variance is Σ (2ℓ + 1) C_ℓ / 4π.
#
# We hide a band round the equator, as the Milky Way does. Maps show the sky from inside, with the
# longitude growing to the left.

# %%
sky = ift.HPSpace(12)
theta, phi = sky.coordinates()
outside_band = abs(theta - np.pi / 2) > 0.2


def c_ell(ell):
    return (1 + (ell / 5) ** 2) ** -3.0


truth, on_sky = observe_and_filter(sky, c_ell, outside_band)
ift.plot(on_sky, truth=truth)
plt.show()

pulls = ((on_sky.mean - truth) / on_sky.std).values
print(f"the errors are {pulls.std():.2f} of their error bars")

# %% [markdown]
# ## Products of spaces
#
# A sky that changes with time lives on sphere × line. Radians and days cannot be compared, so
# each factor gets a spectrum of its own. Here the fourth day is lost, and the others fill it in.

# %%
movie = ift.ProductSpace(ift.HPSpace(4), ift.RGSpace(7, 1.0))
_, _, day = movie.coordinates()
spectra = [c_ell, lambda k: 20 / (1 + (k / 0.03) ** 2) ** 2]
_, in_time = observe_and_filter(movie, spectra, abs(day - 3.5) > 0.5)
error_by_day = in_time.std.integrate(0).values / (4 * np.pi)
print("the mean error bar of each day:", error_by_day.round(2))

# %% [markdown]
# ## Exercises
#
# 1. Check the sum for the variance on the sphere against `ift.Covariance(sky, c_ell).diagonal()`.
#    The multipoles run from 0 to `sky.lmax`.
# 2. A telescope blurs the sky with a Gaussian beam of σ = 0.2 rad before the mask applies. Build
#    that response with `ift.Convolution(sky, kernel)`, whose kernel is a function of distance, and
#    simulate data. Compare a filter that knows of the beam with one that does not.
# 3. What is the error bar on the mean of the masked sky, ∫ s / 4π? Averaging `on_sky.std` does not
#    give it. Use `on_sky.samples(n)`, and then find it exactly from D.

# %%
# Your answers go here.

# %% [markdown]
# ## Solutions
#
# **1.**

# %%
S = ift.Covariance(sky, c_ell)
ell = np.arange(sky.lmax + 1)
assert np.allclose(S.diagonal().values, np.sum((2 * ell + 1) * c_ell(ell)) / (4 * np.pi))

# %% [markdown]
# **2.** Responses chain with `@`. The filter that knows of the beam undoes it as far as the noise
# allows, so deconvolution needs no algorithm of its own.

# %%
mask = ift.Mask(sky, outside_band)
beam = ift.Convolution(sky, lambda angle: np.exp(-0.5 * (angle / 0.2) ** 2))
N = ift.Noise(mask.target, sigma=0.1)
d = mask(beam(truth)) + N.sample(rng)
knowing, ignoring = ((ift.WienerFilter(R, N, S)(d) - truth).norm() for R in (mask @ beam, mask))
print(f"error with the beam {knowing:.2f}, without it {ignoring:.2f}")
assert knowing < ignoring

# %% [markdown]
# **3.** The errors of different cells partly cancel. Samples carry those correlations, so any
# quantity can be computed on each sample. For a linear one, f†s, the variance is exactly f†D f.

# %%
by_samples = np.std(on_sky.samples(200).integrate() / sky.volume)
D = (S.inverse + mask.adjoint @ ift.Noise(mask.target, 0.3).inverse @ mask).inverse
f = ift.Field(sky, 1 / sky.volume)
exact = np.sqrt(f.vdot(D(f)))
print(f"by samples {by_samples:.4f}, exact {exact:.4f}, of a cell {on_sky.std.values.mean():.4f}")
assert np.isclose(by_samples, exact, rtol=0.15)  # three times the error of 200 samples
