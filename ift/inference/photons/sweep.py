"""One pass over the candidates: each is fitted on its stamp, and the others then see the result."""

import numpy as np
from scipy.spatial import KDTree

from ift.inference.photons.candidates import Candidates
from ift.inference.photons.local_fit import LocalModel, Optimum
from ift.inference.photons.optics import Optics
from ift.inference.photons.placing import moved_inside
from ift.inference.photons.population import Population
from ift.inference.photons.scene import Scene
from ift.runtime import Array

_NEIGHBOURS, _NEAREST = 2, 6
# A neighbour counts as a blend if their images overlap by this much.
_BLENDED = 0.1
_TINY = 1e-12
# The share of the diffuse light that a fit must leave in each datum.
_FLOOR = 0.1
# Beyond this rise of the noise, the diffuse light under a point is known from the data beside it.
_MOST_GLARE = 6.0


class Sweep:
    """Fits the candidates group by group, since the stamps of one group share no data."""

    def __init__(self, optics: Optics, found: Candidates, scene: Scene) -> None:
        self._optics, self._found, self._scene = optics, found, scene
        self._stamps, images = optics.stamps(found.positions)
        # In counts, all parameters have sizes that do not depend on the units.
        self._gains = np.maximum(images[:, 0].sum(axis=1), _TINY * optics.gain.max())
        self._images = images / self._gains[:, None, None]
        self._firmness = self._diffuse_precision()
        self._neighbours, self._overlaps = self._closest()

    def run(self, population: Population) -> None:
        """Updates the candidates and the scene in place."""
        for group in self._stamps.groups:
            model = self._model(group)
            best, without = model.optima(self._found.best[group] * self._gains[group])
            self._record(group, model.own, best, without)
            self._found.flux[group] = population.belief(self._found[group]).mean
            self._repaint(group, model, best, without)

    def _diffuse_precision(self) -> Array:
        """The precision with which the diffuse field is known along each image, in counts."""
        scene, cells = self._scene, self._optics.space.nearest_cells(self._found.positions)
        information = _summed(self._images**2, 1 / scene.quiet[self._stamps.index])
        kinds = np.arange(self._images.shape[1]).clip(max=1)
        return (information + 1e-30) / scene.absorbed[kinds, cells[:, None]]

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
        scene, index, images = self._scene, self._stamps.index[group], self._images[group]
        count, own = images.shape[:2]
        neighbours, held, pulled = self._blended(group)
        blocks = np.zeros((count, 2 + _NEIGHBOURS, own, own))
        # F is free. A step of δ is held to about one width, beyond which the slopes say nothing.
        blocks[:, 0] = np.diag([1e-30] + [1] * (own - 1))
        blocks[:, 1], blocks[:, 2:] = self._firmness[group, None] * np.eye(own), held
        stiffness = np.einsum("naij,ab->naibj", blocks, np.eye(2 + _NEIGHBOURS))
        tension = np.hstack([np.zeros((count, own)), _summed(images, scene.pull[index]), pulled])
        light = (self._found.flux[group] * self._gains[group])[:, None] * images[:, 0]
        return LocalModel(
            own=own,
            counts=scene.counts[index],
            weights=scene.weights[index] * self._stamps.inside[group],
            rest=scene.diffuse[index] + np.maximum(scene.rest[index] - light, 0),
            floor=_FLOOR * scene.diffuse[index],
            parts=np.hstack([images, neighbours]),
            stiffness=stiffness.reshape(*tension.shape, -1),
            tension=tension,
        )

    def _blended(self, group: Array) -> tuple[Array, Array, Array]:
        """The neighbours' images on the group's stamps, and how their other data hold them."""
        scene, others = self._scene, self._neighbours[group]
        images = self._images[others] * (self._overlaps[group] > 0)[..., None, None]
        slots, theirs = self._stamps.slots(group, others), self._stamps.index[others]
        on_stamp = np.zeros_like(images)
        point, other, slot = shared = np.nonzero(slots >= 0)
        on_stamp[point, other, :, slots[shared]] = images[point, other, :, slot]
        rate = scene.diffuse[theirs] + np.maximum(scene.rest[theirs], 0)
        precision = scene.weights[theirs] * (slots < 0) / rate
        stiffness = (images * precision[:, :, None]) @ images.mT
        # A neighbour cannot give up more light than it has.
        light = self._found.flux[others] * self._gains[others]
        stiffness += np.eye(images.shape[2]) / (light[..., None, None] ** 2 + 1e-6)
        tension = _summed(images, precision * (rate - scene.counts[theirs]))
        return np.hstack(on_stamp.swapaxes(0, 1)), stiffness, tension.reshape(len(group), -1)

    def _record(self, group: Array, own: int, best: Optimum, without: Optimum) -> None:
        optics, found, gains = self._optics, self._found, self._gains[group]
        covariance, ndim = np.linalg.inv(best.fisher), optics.space.ndim
        error = np.sqrt(covariance[:, 0, 0] + self._hidden(group))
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

    def _hidden(self, group: Array) -> Array:
        """The variance that the diffuse light under each point gains from the points' glare.

        It goes about with the root of the noise's variance. The fit itself leaves it out, since a
        bright point would then loosen the field that competes with it.
        """
        scene, index = self._scene, self._stamps.index[group]
        shares = np.abs(self._images[group, 0])
        clear = np.vecdot(shares, scene.quiet[index] / scene.variance[index])
        return (np.clip(clear, 1 / _MOST_GLARE, 1) ** -0.5 - 1) / self._firmness[group, 0]

    def _repaint(self, group: Array, model: LocalModel, best: Optimum, without: Optimum) -> None:
        """Puts the points into the scene at their mean fluxes, with the diffuse field to match."""
        scene, index, inside = self._scene, self._stamps.index[group], self._stamps.inside[group]
        own, images, data = model.own, self._images[group], index[inside]
        flux = self._found.flux[group, None]
        share = np.minimum(flux / self._found.best[group, None], 1.5)
        between = without.parameters + share * (best.parameters - without.parameters)
        given = between[:, own : 2 * own]
        moved = images[:, 0] + _summed(images[:, 1:].mT, best.parameters[:, 1:own])
        light = flux * self._gains[group, None] * np.maximum(moved, 0)
        diffuse = scene.diffuse[index]
        scene.rest[data] = (model.rest - diffuse + light)[inside]
        scene.diffuse[data] = np.maximum(diffuse + _summed(images.mT, given), model.floor)[inside]
        # The prior pulls back on what the field has given.
        weighted = images / scene.variance[index][:, None]
        forces = given * self._firmness[group] / (np.vecdot(weighted, images) + 1e-30)
        scene.pull[data] += _summed(weighted.mT, forces)[inside]


def _summed(parts: Array, weights: Array) -> Array:
    return (parts @ weights[..., None])[..., 0]
