"""One pass over the candidates: each is fitted on its stamp, and the others then see the result."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from ift.inference.photons.candidates import Candidates
from ift.inference.photons.local_fit import LocalModel, Optimum
from ift.inference.photons.optics import Optics
from ift.inference.photons.placing import moved_inside
from ift.inference.photons.population import Population
from ift.runtime import Array
from ift.solvers.gaussian import GaussianSolver

_NEIGHBOURS, _NEAREST = 2, 6
# A neighbour counts as a blend if their images overlap by this much.
_BLENDED = 0.1
_TINY = 1e-12
_TOLERANCE = 0.4


@dataclass
class Scene:
    """The state of the fit, with one entry for each datum."""

    counts: Array
    weights: Array
    """On each Poisson term: below 1 where the doubt about the PSF exceeds the noise."""
    diffuse: Array
    rest: Array
    """The expected counts of the background and all points."""
    sigma: Array
    """The noise in the linear model of the diffuse field."""
    pull: Array
    """Its whitened residuals, which the prior of the diffuse field holds in balance."""


class Sweep:
    """`solver` is that of the diffuse field's linear model."""

    def __init__(
        self, optics: Optics, found: Candidates, scene: Scene, solver: GaussianSolver
    ) -> None:
        self._optics, self._found, self._scene = optics, found, scene
        self._stamps, images = optics.stamps(found.positions)
        # In counts, all parameters have sizes that do not depend on the units.
        self._gains = np.maximum(images[:, 0].sum(axis=1), _TINY * optics.gain.max())
        self._images = images / self._gains[:, None, None]
        whitened = self._images / scene.sigma[self._stamps.index][:, None]
        self._taken, self._left = self._absorbed(whitened, solver)
        self._neighbours, self._overlaps = self._closest()
        inside = self._stamps.inside
        places = (np.nonzero(inside)[0], self._stamps.index[inside])
        slots = np.nonzero(inside)[1] + 1
        self._slots = csr_array((slots, places), (len(found), optics.size))

    def run(self, population: Population) -> None:
        """Updates the candidates and the scene in place."""
        for group in self._stamps.groups:
            model = self._model(group)
            best = model.best(self._found.best[group] * self._gains[group])
            without = model.best(None)
            self._record(group, model.own, best, without)
            self._found.flux[group] = population.belief(self._found[group]).mean
            self._repaint(group, model, best, without)

    def _absorbed(self, images: Array, solver: GaussianSolver) -> tuple[Array, Array]:
        """What the diffuse field would take up of each whitened image, and what it would leave."""
        stamps, taken, left = self._stamps, np.empty_like(images), np.empty_like(images)
        # Equal sizes keep a point with noisy data from drowning in the others of its group.
        sizes = np.linalg.norm(images, axis=2, keepdims=True) + 1e-300
        for group in stamps.groups:
            rows = stamps.pasted(group, images[group] / sizes[group], self._optics.size)
            solution = solver.route("fit").solve(rows, _TOLERANCE)
            taken[group] = stamps.cut(group, solver.model.response.apply(solution.answer))
            left[group] = stamps.cut(group, solution.x)
        return taken * sizes, left * sizes

    def _closest(self) -> tuple[Array, Array]:
        """For each candidate the others that shine most on it, and how far their images overlap."""
        points = self._optics.space.embed(self._found.positions)
        distances, near = KDTree(points).query(points, _NEAREST + 1)
        itself = np.arange(len(points))[:, None]
        overlaps = np.exp(-((distances / (2 * self._optics.width)) ** 2)) * (near != itself)
        overlaps *= distances < self._optics.reach
        near %= len(points)
        order = np.argsort(-overlaps * self._found.flux[near], axis=1)[:, :_NEIGHBOURS]
        return near[itself, order], overlaps[itself, order]

    def _model(self, group: Array) -> LocalModel:
        scene, index, own = self._scene, self._stamps.index[group], self._images.shape[1]
        images, taken, diffuse = self._images[group], self._taken[group], scene.diffuse[index]
        blocks = [
            (_positive(taken @ self._left[group].swapaxes(1, 2)), _summed(taken, scene.pull[index]))
        ]
        neighbours = []
        for others, overlaps in zip(
            self._neighbours[group].T, self._overlaps[group].T, strict=True
        ):
            on_stamp, held, pulled = self._neighbour(group, others, overlaps > 0)
            neighbours.append(on_stamp)
            blocks.append((held, pulled))
        stiffness = np.zeros((len(group), own * len(blocks), own * len(blocks)))
        for start, (matrix, _) in zip(range(0, own * len(blocks), own), blocks, strict=True):
            stiffness[:, start : start + own, start : start + own] = matrix
        light = (self._found.flux * self._gains)[group, None] * images[:, 0]
        return LocalModel(
            counts=scene.counts[index],
            weights=scene.weights[index] * self._stamps.inside[group],
            rest=scene.rest[index] - light,
            diffuse=diffuse,
            images=images,
            mimics=taken * (scene.sigma[index] / diffuse)[:, None],
            neighbours=np.concatenate(neighbours, axis=1),
            stiffness=stiffness,
            tension=np.concatenate([tension for _, tension in blocks], axis=1),
        )

    def _neighbour(self, group: Array, others: Array, exists: Array) -> tuple[Array, Array, Array]:
        """The images of `others` on the group's stamps, and how their other data hold them."""
        scene, index = self._scene, self._stamps.index
        images = self._images[others] * exists[:, None, None]
        slots = self._slots_of(others, index[group])
        on_stamp = np.take_along_axis(images, slots[:, None], 2) * (slots >= 0)[:, None]
        theirs = index[others]
        weights = scene.weights[theirs] * (self._slots_of(group, theirs) < 0)
        rate = scene.diffuse[theirs] + np.maximum(scene.rest[theirs], 0)
        stiffness = (images * (weights / rate)[:, None]) @ images.swapaxes(1, 2)
        # A neighbour cannot give up more light than it has.
        light = (self._found.flux * self._gains)[others]
        stiffness += np.eye(images.shape[1]) / (light[:, None, None] ** 2 + 1e-6)
        return on_stamp, stiffness, _summed(images, weights * (1 - scene.counts[theirs] / rate))

    def _slots_of(self, owners: Array, data: Array) -> Array:
        """Where each row of data lies in its owner's stamp, or −1."""
        slots = self._slots[np.repeat(owners, data.shape[1]), data.ravel()]
        return np.reshape(slots, data.shape) - 1

    def _record(self, group: Array, own: int, best: Optimum, without: Optimum) -> None:
        optics, found, gains = self._optics, self._found, self._gains[group]
        covariance, ndim = np.linalg.inv(best.fisher), optics.space.ndim
        error = np.sqrt(covariance[:, 0, 0])
        found.error[group] = error / gains
        found.best[group] = np.maximum(best.parameters[:, 0], 1e-6 * error) / gains
        found.gain[group] = np.maximum(without.energy - best.energy, _TINY)
        found.gain[group[best.parameters[:, 0] == 0]] = _TINY
        shares = found.flux[self._neighbours[group]] / found.error[group, None]
        found.is_blended[group] = np.any((self._overlaps[group] > _BLENDED) & (shares > 1), axis=1)
        # Under a point the data say less about the diffuse field, which leaves it more room.
        field = (slice(None), slice(own, 2 * own), slice(own, 2 * own))
        room = np.sqrt(np.linalg.det(np.linalg.solve(best.fisher[field], without.fisher[field])))
        if not optics.is_resolved:
            found.covariances[group] = np.eye(ndim) * optics.beam ** (2 / ndim) / 12
            found.volume[group] = room * optics.beam
            return
        found.spreading[group] = ndim / 2
        steps = optics.width * best.parameters[:, 1:own]
        found.positions[group] = moved_inside(optics.space, found.positions[group], steps)
        found.covariances[group] = optics.width**2 * covariance[:, 1:own, 1:own]
        found.volume[group] = room * np.sqrt(np.linalg.det(2 * np.pi * found.covariances[group]))

    def _repaint(self, group: Array, model: LocalModel, best: Optimum, without: Optimum) -> None:
        """Puts the points into the scene at their mean fluxes, with the diffuse field to match."""
        scene, inside = self._scene, self._stamps.inside[group]
        data, flux = self._stamps.index[group][inside], self._found.flux[group, None]
        share = np.minimum(flux / self._found.best[group, None], 1.5)
        between = without.parameters + share * (best.parameters - without.parameters)
        light = flux * self._gains[group, None] * model.image(best.parameters)
        scene.rest[data] = (model.rest + light)[inside]
        scene.diffuse[data] = model.changed_diffuse(between)[inside]
        changes = between[:, model.own : 2 * model.own, None] * self._left[group]
        scene.pull[data] += changes.sum(axis=1)[inside]


def _summed(parts: Array, weights: Array) -> Array:
    return (parts @ weights[..., None])[..., 0]


def _positive(matrices: Array) -> Array:
    """The nearest positive matrices: loose solves can leave small negative eigenvalues."""
    values, vectors = np.linalg.eigh((matrices + matrices.swapaxes(1, 2)) / 2)
    values = np.abs(values) + 1e-3 * np.abs(values).max(axis=1, keepdims=True) + 1e-30
    return (vectors * values[:, None]) @ vectors.swapaxes(1, 2)
