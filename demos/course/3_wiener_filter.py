# %% [markdown]
# # 3. The Wiener filter by hand
#
# We measure a signal s through a linear *response* R, with noise n:
#
#     d = R s + n.
#
# The signal is Gaussian with covariance S, and the noise with covariance N. What do the data say
# about s? First we make some: 40 readings along a line, with none in the middle.

# %%
import matplotlib.pyplot as plt
import numpy as np

import ift

rng = np.random.default_rng(3)
line = ift.RGSpace(256)
(x,) = line.coordinates()
places = np.concatenate([rng.uniform(0, 0.4, 20), rng.uniform(0.65, 1, 20)])


def spectrum(k):
    return 0.2 * (1 + (k / 3) ** 2) ** -2


S = ift.Covariance(line, spectrum)
R = ift.Interpolation(line, places)
N = ift.Noise(R.target, sigma=0.3)
truth = S.sample(rng)
d = R(truth) + N.sample(rng)

# %% [markdown]
# ## Completing the square
#
# By Bayes' theorem the posterior is the likelihood times the prior. Its negative logarithm, the
# *energy*, is up to a constant
#
#     H(s) = ½ (d − Rs)† N⁻¹ (d − Rs) + ½ s† S⁻¹ s,
#
# where a†b stands for `a.vdot(b)`. This is quadratic in s. Collect the terms, and it becomes
# ½ (s − m)† D⁻¹ (s − m) plus a constant, with
#
#     D = (S⁻¹ + R† N⁻¹ R)⁻¹,    j = R† N⁻¹ d,    m = D j.
#
# So the posterior is Gaussian, with mean m and covariance D. The *information source* j is a
# spike at each datum, and the *propagator* D spreads the spikes out. The code is the formula:

# %%
j = R.adjoint(N.inverse(d))
D = (S.inverse + R.adjoint @ N.inverse @ R).inverse
m = D(j)
D

# %% [markdown]
# `@` chains operators and computes nothing. The work is done when D is applied, by solving a
# linear system, so the same lines serve for a million cells, whose matrix would not fit in memory.
#
# The error bar of each cell is √D(x, x), and m plus a sample of D is a field that the data allow.

# %%
std = np.sqrt(D.diagonal())
possible = m + D.sample(rng, 4)

figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
axes.fill_between(x, (m - std).values, (m + std).values, alpha=0.3, label="m ± √D")
axes.plot(x, m.values, label="mean m")
axes.plot(x, truth.values, label="truth")
axes.plot(x, possible.values.T, "0.5", linewidth=0.5, label=["samples"] + [None] * 3)
axes.errorbar(places, d.values, 0.3, fmt="k.", linewidth=0.7, label="data")
axes.set(xlabel="x", ylabel="s(x)")
axes.legend(ncols=5)
plt.show()

# %% [markdown]
# In the gap the samples part ways, and the error bar rises towards the prior's, which is 1. The
# mean is smoother than any sample: it is the best guess, not a typical field.
#
# ## The packaged filter, and whether its error bars hold
#
# `WienerFilter` does the same, and takes a batch of data sets. An honest 1σ error bar holds the
# truth 68% of the time. Neighbouring cells err together, so we count over 300 simulations.

# %%
truths = S.sample(rng, 300)
data = R(truths) + N.sample(rng, 300)
posterior = ift.WienerFilter(R, N, S).posterior(data)
coverage = np.mean(abs(posterior.mean - truths).values < posterior.std.values)
print(f"{coverage:.1%} of the cells are within one standard deviation")

# %% [markdown]
# ## Exercises
#
# 1. Take one datum, d = 1 with σ = 0.3, at a cell's centre. From the prior variance there, work
#    out the posterior mean and variance at that point on paper. Compare with the filter.
# 2. Reconstruct the 40 data on 64 and on 2048 cells. By how many error bars do the means differ
#    at the places of the data?
# 3. Filter the 300 data sets as if σ were 0.1. What happens to the coverage, and to the error?

# %%
# Your answers go here.

# %% [markdown]
# ## Solutions
#
# **1.** With a prior variance V the formulae become m = V d/(V + σ²) and D = V σ²/(V + σ²).

# %%
V = S.diagonal().values[100]
point = ift.Interpolation(line, [x[100]])
one = ift.WienerFilter(point, ift.Noise(point.target, 0.3), S).posterior([1.0])
assert np.isclose(one.mean.values[100], V / (V + 0.3**2))
assert np.isclose(one.std.values[100] ** 2, V * 0.3**2 / (V + 0.3**2))

# %% [markdown]
# **2.** By a small share of one. The spectrum describes the field and not the grid, and the
# weights of lesson 1 do the rest. Once the cells resolve the signal, more of them change nothing.

# %%
fits = []
for space in (ift.RGSpace(64), ift.RGSpace(2048)):
    reading = ift.Interpolation(space, places)
    fit = ift.WienerFilter(reading, N, ift.Covariance(space, spectrum)).posterior(d)
    fits.append((reading(fit.mean), reading(fit.std)))
(coarse, _), (fine, error_bar) = fits
change = abs((coarse - fine) / error_bar).values.max()
print(f"at most {change:.2f} error bars")
assert change < 0.2

# %% [markdown]
# **3.** The filter follows the noise, so its error grows while its error bars shrink. Error bars
# are only as good as the model behind them.

# %%
trusting = ift.WienerFilter(R, ift.Noise(R.target, 0.1), S).posterior(data)
overconfident = np.mean(abs(trusting.mean - truths).values < trusting.std.values)
print(f"coverage {overconfident:.1%}")
assert overconfident < 0.5
assert (trusting.mean - truths).norm().mean() > (posterior.mean - truths).norm().mean()
