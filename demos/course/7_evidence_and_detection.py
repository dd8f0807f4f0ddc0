# %% [markdown]
# # 7. Evidence and detection
#
# Is that bump a source, or noise? This compares two models. Each is judged by its *evidence*, the
# likelihood averaged over its prior:
#
#     Z = ∫ p(d | θ) p(θ) dθ.
#
# The ratio Z/Z₀ to the model without a source is the *Bayes factor*. It multiplies the prior odds
# to give the posterior odds. Here is a spectrum of 200 channels with one faint line.

# %%
import matplotlib.pyplot as plt
import numpy as np
from scipy.special import logsumexp

import ift

rng = np.random.default_rng(7)
x = np.arange(200) + 0.5


def line(position, amplitude):
    return amplitude * np.exp(-0.5 * ((x - position) / 3) ** 2)


d = line(120, 2.5) + rng.standard_normal(200)

figure, axes = plt.subplots(figsize=(8, 3), layout="constrained")
axes.plot(x, d, "k.", label="data")
axes.plot(x, line(120, 2.5), label="truth")
axes.set(xlabel="channel", ylabel="intensity / σ")
axes.legend()
plt.show()

# %% [markdown]
# ## The evidence on a grid
#
# For a template t and noise of σ = 1, ln(L/L₀) = Σ (d t − t²/2). Our prior is flat: positions
# from 0 to 200, and amplitudes from 0 to 5. With two parameters we can average on a grid.


# %%
def log_ratio(parameters):  # one row of (position, amplitude) for each template
    t = line(parameters[:, :1], parameters[:, 1:])
    return np.sum(d * t - t**2 / 2, axis=1)


unit_square = ift.RGSpace((400, 50)).positions()
on_grid = log_ratio(unit_square * [200, 5])
log_bayes = logsumexp(on_grid) - np.log(len(on_grid))
print(f"best fit: ln(L/L₀) = {on_grid.max():.2f}; averaged: ln(Z/Z₀) = {log_bayes:.2f}")

# %% [markdown]
# The average is far below the best fit, since only a small share of the prior fits well. That is
# Occam's razor: a model pays for all that it could have predicted, and so for every place in which
# we looked.
#
# ## Nested sampling
#
# Grids fail beyond a few parameters. Nested sampling keeps a cloud of points from the prior, and
# replaces the worst with better ones again and again. The cloud shrinks at a known rate, which
# turns the integral into a sum. It takes the likelihood, and a map from the unit cube to the prior.

# %%
run = ift.nested_sample(
    log_ratio, lambda u: u * [200, 5], 2, vectorized=True, names=["position", "amplitude"], rng=rng
)
run

# %% [markdown]
# ## Many sources
#
# `SourceDetector` makes this comparison for every candidate in an image, allows for neighbours,
# and infers how many sources there are, which sets the prior odds. `SourceModel` draws sources
# from rows of (y, x, amplitude, radius). In the picture, green circles are over 90% probable.

# %%
image = ift.RGSpace((160, 160), 1.0, origin=-0.5)  # in pixels
sources = rng.uniform([0, 0, 0.5, 2], [159, 159, 3, 4], (30, 4))
sky = ift.SourceModel(image, count=30)(sources) + ift.Noise(image, 1.0).sample(rng)

detector = ift.SourceDetector(image, 1.0, amplitude=(0.5, 3), radius=(2, 4), min_probability=0.1)
found = detector.posterior(sky, rng)
ift.plot(found)
plt.show()
found.catalog["x", "y", "amplitude", "snr", "log_bayes", "probability"][-8:]

# %% [markdown]
# ## Exercises
#
# 1. Let the line's amplitude range up to 50 instead of 5. Predict the new ln(Z/Z₀), then run it.
# 2. Before seeing the data you gave odds of 1 to 1000 that there is a line at all. What is its
#    probability now?
# 3. From the catalogue alone, how many of its rows do you expect to be false? Count those with no
#    true source within 5 pixels.

# %%
# Your answers go here.

# %% [markdown]
# ## Solutions
#
# **1.** No new amplitude fits, and the prior is ten times thinner on those that do, so ln Z falls
# by ln 10. The posterior stays as it was. A vague prior is harmless for an estimate, but never for
# an evidence.

# %%
vague = ift.nested_sample(log_ratio, lambda u: u * [200, 50], 2, vectorized=True, rng=rng)
print(f"ln Z falls by {run.log_z - vague.log_z:.2f}")
assert abs(run.log_z - vague.log_z - np.log(10)) < 3 * np.hypot(run.log_z_error, vague.log_z_error)

# %% [markdown]
# **2.** The odds are Z/Z₀ times 1/1000, and the probability is odds/(1 + odds).

# %%
odds = np.exp(run.log_z) / 1000
probability = odds / (1 + odds)
print(f"probability {probability:.3f}")
assert np.isclose(probability, 1 / (1 + 1000 * np.exp(-log_bayes)), atol=0.02)

# %% [markdown]
# **3.** A row is false with probability 1 − p, so we expect Σ (1 − p) false ones, with a variance
# of Σ p(1 − p). A list that is cut at some signal-to-noise cannot tell you that.

# %%
p = np.array(found.catalog["probability"])
listed = np.column_stack([found.catalog["y"], found.catalog["x"]])
false = np.sum(image.distance(listed[:, None], sources[:, :2]).min(axis=1) > 5)
expected, scatter = np.sum(1 - p), np.sqrt(np.sum(p * (1 - p)))
print(f"of {len(p)} rows we expect {expected:.1f} ± {scatter:.1f} to be false, and {false} are")
assert abs(false - expected) < 3 * scatter
