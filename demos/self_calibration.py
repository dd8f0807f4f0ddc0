"""Self-calibration: a signal, and the drifting gain of the instrument that scans it.

    python demos/self_calibration.py [FOLDER]

As in Enßlin et al. (2014), a ring of sky is scanned again and again, so that a change of the gain
shows as a disagreement between scans. A few looks at a known source fix the gain's level.
"""

import sys
from pathlib import Path

import numpy as np

import ift

HOURS, NOISE = 4, 0.1  # one scan takes an hour; in K
TIMES = np.linspace(0, HOURS, 240)
CALIBRATIONS, CALIBRATOR = np.linspace(0.2, 3.8, 7), 4.0  # h; K


def ring_and_night(cells):
    return ift.RGSpace(cells, 360 / cells, periodic=True), ift.RGSpace(cells, HOURS / cells)


def instrument(ring, night):
    """The predicted data, and the two fields behind them."""
    sky = 2 + ift.priors.Matern("sky", ring, std=1, length=25)
    gain = np.exp(ift.priors.Matern("gain", night, std=0.3, length=0.5))
    scans = (ift.Interpolation(night, TIMES) @ gain) * (ift.Interpolation(ring, 360 * TIMES) @ sky)
    calibrations = CALIBRATOR * ift.Interpolation(night, CALIBRATIONS) @ gain
    return ift.concatenate([scans, calibrations]), {"sky": sky, "gain": gain}


def main(folder=".", cells=128, rng=0):
    Path(folder).mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(rng)
    model, fields = instrument(*ring_and_night(8 * cells))
    data, unknowns = ift.simulate(model, lambda d: ift.GaussianLikelihood(d, NOISE), rng)
    truths = {name: field(unknowns) for name, field in fields.items()}

    def calibrate(ring, night):
        model, fields = instrument(ring, night)
        posterior = ift.infer(model, ift.GaussianLikelihood(data, NOISE), rng=rng)
        return {name: posterior.of(field) for name, field in fields.items()}

    checks = ift.check_resolution(calibrate, ring_and_night(cells))
    print(checks)
    for name, quantity, axis in [
        ("sky", "brightness (K)", "angle along the ring (degrees)"),
        ("gain", "gain", "time (h)"),
    ]:
        path = Path(folder) / f"self_calibration_{name}.png"
        ift.plot_resolution(checks[name], path, truth=truths[name], quantity=quantity, axes=[axis])
    return checks, truths


if __name__ == "__main__":
    main(*sys.argv[1:2])
