# %% [markdown]
# # 5. Unknown spectra
#
# The Wiener filter needs the signal's spectrum, which we rarely know. This lesson lets the data
# choose it. First, what does a wrong spectrum cost?

# %%
import matplotlib.pyplot as plt
import numpy as np

import ift

rng = np.random.default_rng(5)
line = ift.RGSpace(512)


def spectrum(knee):
    """Of variance 1, whatever the knee."""
    return lambda k: 2 / (np.pi * knee) * (1 + (k / knee) ** 2) ** -2


R = ift.Mask(line, rng.random(512) < 0.5)
N = ift.Noise(R.target, sigma=0.3)
truth = ift.Covariance(line, spectrum(6)).sample(rng)
d = R(truth) + N.sample(rng)


def wiener(knee):
    return ift.WienerFilter(R, N, ift.Covariance(line, spectrum(knee))).posterior(d)


def report(name, posterior):
    error = posterior.mean - truth
    held = np.mean(abs(error).values < posterior.std.values)
    print(f"{name:>16}: rms error {error.norm():.3f}, {held:.0%} within the error bars")
    return error.norm()


for name, knee in (("too smooth", 0.6), ("right", 6), ("too rough", 60)):
    report(name, wiener(knee))

# %% [markdown]
# ## Let the data choose
#
# For a given spectrum, d = Rs + n is Gaussian with the covariance R S R† + N. Its density at the
# data that we have is the *evidence* p(d | spectrum): the likelihood of the spectrum, with the
# field integrated out. It needs no knowledge of the truth.

# %%
knees = np.geomspace(2, 20, 15)
log_evidences = np.array([wiener(knee).log_evidence for knee in knees])
best_knee = knees[log_evidences.argmax()]

figure, axes = plt.subplots(layout="constrained")
axes.semilogx(knees, log_evidences, "o-")
axes.axvline(6, color="k", linestyle=":", label="truth")
axes.set(xlabel="knee (cycles per unit length)", ylabel="ln p(d | knee)")
axes.legend()
plt.show()

# %% [markdown]
# ## The critical filter
#
# That assumed the right family of spectra. `CriticalFilter` assumes only that ln P is a smooth
# curve in ln k, perhaps with peaks, and climbs the evidence over all such curves. Its error bars
# include the doubt about the spectrum.

# %%
posterior = ift.CriticalFilter(R, N).posterior(d, rng)
price = report("inferred", posterior) / report("right", wiener(6))

axes = ift.plot(posterior, truth=truth).axes[-1]
k = posterior.spectrum.k[1:]
axes.plot(k, spectrum(6)(k), "k:", label="truth")
axes.legend()
plt.show()

# %% [markdown]
# Not knowing the spectrum costs little. The band is wide at low k, where the line holds few waves,
# and at high k, where the noise hides them.
#
# Without N, the filter infers the noise level too. That works because white noise has a flat
# spectrum and this signal a falling one. A signal that is rough from cell to cell cannot be told
# from noise, so give N when you know it.

# %%
blind = ift.CriticalFilter(R).posterior(d, rng)
print(f"noise level {blind.noise:.3f}")
blind

# %% [markdown]
# ## Exercises
#
# 1. Why not just filter, measure the spectrum of the mean m, and repeat? Try it with one unknown,
#    the amplitude a in S = a·S₀. Write s = `S₀.sqrt`(ξ), so that ξ is white with variance a. Start
#    at a = 1, and set a to the mean of ξ² over the filtered ξ, ten times. Where does a go?
# 2. Repair that by adding the posterior variance of ξ to ξ². Show that a now goes to the peak of
#    the evidence, even from a = 3.
# 3. Add a wave of 40 cycles and amplitude 0.5 to the signal. Does the critical filter find it?

# %%
# Your answers go here.

# %% [markdown]
# ## Solutions
#
# **1.** It collapses, to about a hundredth of the truth. The mean lacks whatever the data do not
# show, so it has less power than the field. Less power makes the next filter stricter.

# %%
S0 = ift.Covariance(line, spectrum(6))
white = S0.sqrt.domain


def iterate(a, with_variance, steps):
    for _ in range(steps):
        xi = ift.WienerFilter(R @ S0.sqrt, N, ift.Noise(white, np.sqrt(a))).posterior(d)
        a = np.mean(xi.mean.values**2 + (xi.std.values**2 if with_variance else 0))
    return a


collapsed = iterate(1.0, with_variance=False, steps=10)
print(f"a = {collapsed:.2g}")
assert collapsed < 0.05

# %% [markdown]
# **2.** Now a is set to the posterior mean of ξ², which is m² + D. This is the EM algorithm, and
# its fixed point is the peak of the evidence. The critical filter obeys the same equation in each
# band of k, and gets there by faster steps.

# %%
amplitudes = np.geomspace(0.3, 3, 25)
scan = [ift.WienerFilter(R, N, a * S0).posterior(d).log_evidence for a in amplitudes]
peak, repaired = amplitudes[np.argmax(scan)], iterate(3.0, with_variance=True, steps=150)
print(f"the evidence peaks at a = {peak:.2f}; the iteration gives {repaired:.2f}")
assert np.isclose(repaired, peak, rtol=0.1)

# %% [markdown]
# **3.** Yes: the spectrum gains a peak there.

# %%
wave = ift.Field(line, 0.5 * np.sin(2 * np.pi * 40 * line.coordinates()[0]))
seasonal = ift.CriticalFilter(R, N).posterior(d + R(wave), rng)
k = np.linspace(20, 100, 801)
found = k[np.argmax(seasonal.spectrum(k))]
print(f"a peak at {found:.1f} cycles")
assert abs(found - 40) < 1
