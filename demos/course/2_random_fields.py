# %% [markdown]
# # 2. Random fields and their spectra
#
# Finitely many data cannot fix a field's infinitely many values. We need a prior: a statement of
# which fields are plausible. The simplest says that neighbouring values are alike, and how much.
#
# A *Gaussian random field* of mean zero is described completely by its covariance,
# S(x, y) = ⟨s(x) s(y)⟩. If no place and no direction is special, S depends on |x − y| alone. Waves
# of different wavenumber k are then independent, and the *power spectrum* P(k) says how strong
# each is. In `ift`, k is in cycles per unit length.
#
# ## Drawing fields
#
# We use P(k) = (1 + (k/k₀)²)^(−slope/2). Structures are about 1/(2πk₀) long, and a steeper
# spectrum makes them smoother.

# %%
import matplotlib.pyplot as plt
import numpy as np

import ift

rng = np.random.default_rng(2)
line = ift.RGSpace(1024)  # from 0 to 1
(x,) = line.coordinates()
knee = 3.0


def power_law(slope):
    return lambda k: (1 + (k / knee) ** 2) ** (-slope / 2)


figure, panels = plt.subplots(3, sharex=True, layout="constrained")
for axes, slope in zip(panels, (2, 4, 8), strict=True):
    axes.plot(x, ift.Covariance(line, power_law(slope)).sample(rng, 3).values.T, linewidth=1)
    axes.set(title=f"slope {slope}", ylabel="s(x)")
axes.set(xlabel="x")
plt.show()

# %% [markdown]
# `sample(rng, 3)` gave a *batch*: one field object whose values have an extra first axis.
#
# ## The variance is the integral of the spectrum
#
# In n dimensions ⟨s(x)²⟩ = ∫ P(|k|) dⁿk, over positive and negative k. For slope 4 on a line
# that is πk₀/2. The covariance's diagonal gives it, and so does the scatter of many samples.

# %%
S = ift.Covariance(line, power_law(4))
samples = S.sample(rng, 1000)
variance = S.diagonal().values[0]
print(f"integral {np.pi * knee / 2:.2f}, diagonal {variance:.2f}")
print(f"samples  {samples.values.var():.2f}")

# %% [markdown]
# ## The covariance is the Fourier transform of the spectrum
#
# As an operator, S computes (S f)(x) = ∫ S(x, y) f(y) dy. Applied to the delta function of
# lesson 1, it therefore gives the covariance of every point with one point. For slope 4 that is
# known in closed form, as the Matérn-3/2 kernel (πk₀/2)(1 + r) e^(−r), with r = 2πk₀|x − y|.

# %%
middle = 512
kernel = S(ift.Interpolation(line, [x[middle]]).adjoint([1.0]))
r = 2 * np.pi * knee * abs(x - x[middle])
matern = np.pi * knee / 2 * (1 + r) * np.exp(-r)

figure, axes = plt.subplots(layout="constrained")
axes.plot(x, np.mean(samples.values * samples.values[:, [middle]], axis=0), label="1000 samples")
axes.plot(x, kernel.values, label="S applied to a delta function")
axes.plot(x, matern, "k:", label="closed form")
axes.set(xlabel="x", ylabel="covariance with s(0.5)")
axes.legend()
plt.show()

# %% [markdown]
# ## Measuring a spectrum
#
# `power_spectrum` averages the squared Fourier coefficients in rings of |k|. We use a periodic
# box, because on an open one the jump between opposite edges adds power. A ring at low k holds
# few waves, so one field says little about the spectrum there. Lesson 5 has to live with that.

# %%
torus = ift.RGSpace((128, 128), periodic=True)
image = ift.Covariance(torus, power_law(4)).sample(rng)
measured = image.power_spectrum()

ift.plot(image, title="A random field in the plane")
axes = ift.plot(measured).axes[0]
axes.plot(measured.k[1:], power_law(4)(measured.k[1:]), "k:")
axes.legend(["measured", "true"])
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. Which amplitude A gives P(k) = A (1 + (k/k₀)²)⁻² a variance of 1 in the plane? Integrate by
#    hand, with d²k = 2πk dk, and check with `diagonal`.
# 2. On a periodic line of length V, the mean of a field over the line is itself random. Draw 2000
#    fields with V = 5 and find its variance. How does it follow from P(0) and V?
# 3. `image.smooth(0.01)` averages under a Gaussian of σ = 0.01. By what function of k does that
#    multiply the spectrum?

# %%
# Your answers go here.

# %% [markdown]
# ## Solutions
#
# **1.** ∫ 2πk (1 + (k/k₀)²)⁻² dk = πk₀², so A = 1/(πk₀²). A grid lacks the waves that are shorter
# than two cells, and so a little of the variance.

# %%
unit = ift.Covariance(ift.RGSpace((128, 128)), lambda k: power_law(4)(k) / (np.pi * knee**2))
print(f"variance {unit.diagonal().values[0, 0]:.4f}")
assert np.allclose(unit.diagonal().values, 1, atol=0.01)

# %% [markdown]
# **2.** The mean is the wave of k = 0, and its variance is P(0)/V. A variance from n samples has
# a relative error of √(2/n), which is 3% here.

# %%
ring = ift.RGSpace(200, 5 / 200, periodic=True)
means = ift.Covariance(ring, power_law(4)).sample(rng, 2000).integrate() / ring.volume
print(f"variance of the mean {means.var():.3f}")
assert np.isclose(means.var(), 1 / 5, rtol=0.1)

# %% [markdown]
# **3.** Smoothing multiplies each wave by exp(−2π²σ²k²), and so the power by the square of that.

# %%
ratio = image.smooth(0.01).power_spectrum().power / measured.power
assert np.allclose(ratio, np.exp(-4 * np.pi**2 * 0.01**2 * measured.k**2), atol=0.01)
