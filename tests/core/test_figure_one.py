import numpy as np

import ift
from demos import wiener_resolution as demo


def test_the_demo_draws_its_figure_and_holds_the_truth(tmp_path):
    truth, posteriors = demo.main(tmp_path)
    assert (tmp_path / "wiener_resolution.png").stat().st_size > 10_000
    finest = posteriors[-1]
    assert abs((truth.resample(finest.mean.space) - finest.mean) / finest.std).values.max() < 3.5


def test_the_grid_converges_on_the_continuum_at_second_order():
    _, x, sigma, d = demo.simulate(np.random.default_rng(42))
    k = np.arange(-5000, 5001) / np.pi

    def kernel(a, b):
        return (
            np.exp(2j * np.pi * np.outer(a, k))
            * demo.spectrum(k)
            @ np.exp(-2j * np.pi * np.outer(k, b))
        ).real / np.pi

    places = np.linspace(0, np.pi, 200)
    exact = kernel(places, x) @ np.linalg.solve(kernel(x, x) + np.diag(sigma**2), d.values)
    errors = []
    for pixels in (16, 64, 512):
        mean = demo.reconstruct(demo.circle(pixels), x, sigma, d).mean
        errors.append(np.std(ift.Interpolation(mean.space, places)(mean).values - exact))
    assert errors[1] < errors[0] / 4**1.7
    assert errors[2] < errors[1] / 8**1.7
