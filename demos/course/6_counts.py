# %% [markdown]
# # 6. Counts
#
# Photons, trees and beetles are counted. A count is Poisson-distributed round an expectation λ,
# so its variance is λ too: the noise depends on the signal. And the density ρ behind the counts
# is positive, often over orders of magnitude. A Gaussian field is neither, so we make it the
# *logarithm* of the density:
#
#     ρ = ρ₀ exp(s),    λ = R ρ,    d ~ Poisson(λ).
#
# `Exposure` is the response of a counter: λ = exposure × cell volume × ρ. We walk a transect of
# 1 km, search the second half four times as hard, and skip a stretch.

# %%
import matplotlib.pyplot as plt
import numpy as np

import ift

rng = np.random.default_rng(6)
transect = ift.RGSpace(200)  # in km
(x,) = transect.coordinates()


def spectrum(k):
    return 0.2 * (1 + (k / 3) ** 2) ** -2


S = ift.Covariance(transect, spectrum)
truth = 300 * np.exp(S.sample(rng))  # beetles per km
effort = np.where(x < 0.5, 1.0, 4.0) * (abs(x - 0.75) > 0.05)
R = ift.Exposure(transect, effort)
counts = rng.poisson(R(truth).values)

# %% [markdown]
# ## Dividing is not enough
#
# The obvious estimate is the count over the exposure and the cell's length. It is zero wherever
# nothing was found, has no value in the gap, and gets noisier as the cells get finer.
#
# The posterior has the energy
#
#     H(s) = Σ (λ − d ln λ) + ½ s† S⁻¹ s,
#
# which is not quadratic, so no formula gives its mean. `D3POLight` approximates it by a Gaussian
# in s. It linearises the measurement, applies the critical filter of lesson 5, and repeats.

# %%
posterior = ift.D3POLight(R).posterior(counts, rng)
log = posterior.log  # the posterior of ln ρ

figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
searched = effort > 0
divided = counts[searched] / R(1.0).values[searched]
axes.plot(x[searched], divided, "k.", markersize=3, label="counts, divided")
band = np.exp(log.mean - log.std).values, np.exp(log.mean + log.std).values
axes.fill_between(x, *band, alpha=0.3, label="68% band")
axes.plot(x, posterior.mean.values, label="posterior mean")
axes.plot(x, truth.values, label="truth")
axes.set(xlabel="x (km)", ylabel="beetles per km")
axes.legend()
plt.show()

# %% [markdown]
# ## How many are there?
#
# The total is the integral of the density. Its error bar allows for the gap, and for the errors
# of neighbouring cells being alike.

# %%
print(f"{posterior.total:.0f} ± {posterior.total_error:.0f}; the truth is {truth.integrate():.0f}")

# %% [markdown]
# ## Any model
#
# `D3POLight` is one ready-made model. With `ift.infer` you write the path from the unknowns to the
# expected data yourself, from named priors, and it supplies the derivatives and the fit.

# %%
s = ift.priors.GaussianField("s", transect, spectrum)
density = ift.priors.LogNormal("typical", 300, 1.0) * np.exp(s)
model = ift.Mask(R.target, searched) @ R @ density
model

# %%
general = ift.infer(model, ift.PoissonLikelihood(counts[searched]), signal=density, rng=rng)
difference = np.sqrt(np.mean(((general.mean - posterior.mean) / general.std).values ** 2))
print(f"the two answers differ by {difference:.2f} error bars")

# %% [markdown]
# ## Exercises
#
# 1. `posterior.mean` is not `np.exp(log.mean)`. Which is larger, by what factor, and where does
#    it matter most?
# 2. What is the probability that the first half of the transect holds more beetles than the
#    second? And how many are in the gap?
# 3. You get only the counts in ten plots of 50 m, one at the start of every 100 m. Estimate the
#    total. `ift.Integration(transect, plots)` is the response, and `plots[i]` is [[start], [end]].

# %%
# Your answers go here.

# %% [markdown]
# ## Solutions
#
# **1.** For a Gaussian s of variance v, ⟨exp s⟩ = exp(⟨s⟩ + v/2). So exp⟨s⟩, the median, is too
# low as a mean, most of all where the data say least. Adding up medians underestimates a total.

# %%
factor = posterior.mean / np.exp(log.mean)
print(f"up to {factor.values.max():.2f}, at x = {x[factor.values.argmax()]:.2f} km")
assert np.allclose(factor.values, np.exp(log.std.values**2 / 2))

# %% [markdown]
# **2.** Ask each sample, and count the answers.

# %%
samples = posterior.samples(1000)
first, second, gap = ((samples * part).integrate() for part in (x < 0.5, x > 0.5, ~searched))
print(f"probability {np.mean(first > second):.2f}; in the gap {gap.mean():.0f} ± {gap.std():.0f}")
assert abs(gap.mean() - (truth * ~searched).integrate()) < 3 * gap.std()

# %% [markdown]
# **3.** Only the response changes. Ten numbers say little about a spectrum, so we give S.

# %%
starts = np.arange(10) / 10
plots = ift.Integration(transect, np.stack([starts, starts + 0.05], axis=1)[..., None])
survey = ift.D3POLight(plots, S).posterior(rng.poisson(plots(truth).values), rng)
print(f"{survey.total:.0f} ± {survey.total_error:.0f}")
assert abs(survey.total - truth.integrate()) < 3 * survey.total_error
assert survey.total_error > posterior.total_error
