"""One function finds lines in a spectrum, stars at two resolutions, and blobs on the sphere.

python demos/detection_anywhere.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np

import ift


def observe_and_detect(space, truth, depth, rng):
    """Knows nothing about the geometry. `depth` is the noise of the mean over a unit volume."""
    N = ift.Noise(space, depth / np.sqrt(space.weights))
    data = ift.SourceModel(space, count=len(truth))(truth) + N.sample(rng)
    radii = truth[:, -1]
    detector = ift.SourceDetector(
        space, N, amplitude=(0.5, 5), radius=(radii.min() / 1.5, 1.5 * radii.max())
    )
    return detector.posterior(data)


def main(folder):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    # Rows of position, amplitude and radius. Two of the lines overlap, and two of the stars.
    lines = np.array([[0.2, 2.0, 0.004], [0.6, 3.0, 0.005], [0.617, 1.8, 0.004]])
    stars = np.array([[0.3, 0.2, 2, 0.02], [0.7, 0.6, 3, 0.025], [0.72, 0.67, 2, 0.02]])
    blobs = np.array([[0.6, 1.0, 2.0, 0.08], [1.6, 6.25, 2.5, 0.1], [2.2, 4.0, 1.5, 0.12]])
    cases = {
        "spectrum": (ift.RGSpace(2000), lines, 0.012),
        "coarse image": (ift.RGSpace((100, 100)), stars, 0.005),
        "fine image": (ift.RGSpace((300, 300)), stars, 0.005),
        "sphere": (ift.HPSpace(32), blobs, 0.022),
    }
    rng, results = np.random.default_rng(0), {}
    for name, (space, truth, depth) in cases.items():
        found = observe_and_detect(space, truth, depth, rng)
        columns = *space.coordinate_names, "flux", "flux_error", "probability"
        print(f"\n{name}\n{found.catalog[columns]}")
        ift.plot(found, folder / f"{name.replace(' ', '-')}.png", title=name)
        results[name] = truth, found
    return results


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "detection-anywhere")
