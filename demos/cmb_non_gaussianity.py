"""f_NL from a simulated microwave sky in the Sachs-Wolfe limit.

    python demos/cmb_non_gaussianity.py [FOLDER]

On large scales ΔT/T = −Φ/3, with Φ = φ + f_NL (φ² − ⟨φ²⟩). The Gaussian φ is inferred with f_NL.
"""

import sys
from pathlib import Path

import numpy as np

import ift

T_CMB, NOISE = 2.725e6, 8.0  # µK; the noise is that of one pixel
TRUE_F_NL, F_NL = 2000.0, ift.priors.Normal("f_NL", 0, 3000)
PIXELS = ift.HPSpace(8).positions()
OFF_THE_GALAXY = PIXELS[abs(np.degrees(PIXELS[:, 0]) - 90) > 10]


def spectrum(ell):
    """Of φ: scale-invariant from the quadrupole on, and cut off beyond the scales that are seen."""
    return 7e-9 * (ell >= 2) / np.maximum(ell * (ell + 1), 1) * np.exp(-((ell / 12) ** 2))


def temperature(sphere, phi, f_nl):
    """ΔT in µK: a field if φ and f_NL are known, and a model if they are priors."""
    variance = ift.Covariance(sphere, spectrum).diagonal()
    return -T_CMB / 3 * (phi + f_nl * (phi**2 - variance))


def observe(sphere, rng):
    sky = temperature(sphere, ift.Covariance(sphere, spectrum).sample(rng), TRUE_F_NL)
    R = ift.Interpolation(sphere, OFF_THE_GALAXY)
    return R(sky) + ift.Noise(R.target, NOISE).sample(rng), sky


def analyse(sphere, data, rng):
    sky = temperature(sphere, ift.priors.GaussianField("phi", sphere, spectrum), F_NL)
    model = ift.Interpolation(sphere, OFF_THE_GALAXY) @ sky
    posterior = ift.infer(model, ift.GaussianLikelihood(data, NOISE), samples=200, rng=rng)
    return {"sky": posterior.of(sky), "f_NL": posterior.of(F_NL)}


def main(folder=".", nside=16, rng=0):
    Path(folder).mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(rng)
    data, sky = observe(ift.HPSpace(4 * nside), rng)
    checks = ift.check_resolution(lambda sphere: analyse(sphere, data, rng), ift.HPSpace(nside))
    print(checks)
    truths = {"sky": sky, "f_NL": TRUE_F_NL}
    for name, quantity in [("sky", "ΔT (µK)"), ("f_NL", "f_NL")]:
        path = Path(folder) / f"cmb_{name}.png"
        ift.plot_resolution(checks[name], path, truth=truths[name], quantity=quantity)
    return checks, truths


if __name__ == "__main__":
    main(*sys.argv[1:2])
