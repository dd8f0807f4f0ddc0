import numpy as np
import pytest
from examples import relative_error, smooth

import ift
from ift import priors
from ift.operators.latent_structure import latent_metric
from ift.operators.unknowns import Reshape

IMAGE, TORUS = ift.RGSpace((44, 44), periodic=True), ift.RGSpace((20, 20), periodic=True)


def flat(space):
    return Reshape(space, ift.DataSpace(space.size))


def field(space, name="s"):
    amplitude = priors.LogNormal("amplitude", 0.1, 0.5)
    return priors.GaussianField(name, space, lambda k: amplitude * smooth(k)) + priors.Normal("m")


def holes(space):
    return ift.Mask(space, np.random.default_rng(0).random(space.shape) < 0.9)


MODELS = {
    "few": lambda: holes(ift.RGSpace(30)) @ np.exp(field(ift.RGSpace(30))),
    "harmonic": lambda: flat(TORUS) @ field(TORUS),
    "dense": lambda: holes(TORUS) @ (np.exp(field(TORUS)) - 2 * priors.Normal("b")),
    "neighbours": lambda: holes(IMAGE) @ np.exp(field(IMAGE)),
    "blurred": lambda: (
        holes(IMAGE) @ ift.Convolution(IMAGE, np.ones((3, 3)) / 9) @ np.exp(field(IMAGE))
    ),
    "two fields": lambda: holes(TORUS) @ (field(TORUS) * np.exp(field(TORUS, "g") / 5)),
    "two large fields": lambda: holes(IMAGE) @ (field(IMAGE) + field(IMAGE, "g") / 30),
    "no field": lambda: holes(IMAGE) @ (priors.LogNormal("u", 1, 0.2, IMAGE) + priors.Normal("m")),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_route_agrees_with_dense_algebra(name):
    model, rng = MODELS[name]() * 20, np.random.default_rng(0)
    J = model.linearize(rng.standard_normal(model.domain.shape))[1]
    matrix, metric = J.matrix(), latent_metric(J)
    factor = np.linalg.cholesky(np.eye(J.domain.size) + matrix.T @ matrix)
    source, data = rng.standard_normal((2, J.domain.size)), rng.standard_normal((2, J.target.size))
    move = metric.solve(source, 1e-5, data)
    assert relative_error(move.latent @ factor @ factor.T, source + data @ matrix) < 1e-3
    assert relative_error(move.seen, move.latent @ matrix.T) < 1e-3
    log_det = metric.log_det(rng)
    exact = 2 * np.log(factor.diagonal()).sum()
    assert log_det.value == pytest.approx(exact, abs=4 * log_det.error + 1e-3)
    assert (metric.model is None) == (name in ("few", "no field"))
