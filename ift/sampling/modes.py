"""Follow the clusters of live points through a run, and divide the cube among its modes.

A mode ends as a cluster with no survivors. Such a cluster may also be a piece of a thin ridge,
so it counts only if the likelihood has a valley on every tested way to its neighbours. Going
back in time, each dead point then joins the mode of the nearest point that outlived it.
"""

from contextlib import suppress

import numpy as np

from ift.runtime import Array
from ift.sampling.geometry import components, nearest
from ift.sampling.importance import Draws
from ift.sampling.likelihood import Interrupted
from ift.sampling.loop import History, Snapshot
from ift.sampling.strategies import Workspace

_VALLEY_DEPTH = 1.0
_ALONG_CHORD = np.array([0.15, 0.35, 0.5, 0.65, 0.85])
_NEIGHBOURS_TESTED = 3


class Partition:
    """`labels` gives the mode of each point of the history, and `assign` that of any other."""

    def __init__(self, history: History, space: Workspace) -> None:
        self.space, self.snapshots = space, history.snapshots
        self.points, self.log_l = history.draws.points, history.draws.log_l
        self.labels = np.full(len(self.log_l), -1)
        self.peaks: list[int] = []
        for shot in reversed(self.snapshots):
            self._name_ending_clusters(shot)
            self._inherit(shot, start=0 if shot is self.snapshots[0] else shot.members[0])
        if not self.peaks:
            self.peaks, self.labels[:] = [len(self.log_l) - 1], 0

    def __len__(self) -> int:
        return len(self.peaks)

    def assign(self, draws: Draws) -> Array:
        """The mode of the nearest point that was live when the contour passed each draw."""
        modes = np.zeros(len(draws.log_l), dtype=int)
        if len(self) > 1:
            levels = [self.log_l[shot.members[0]] for shot in self.snapshots[1:]]
            times = np.searchsorted(levels, draws.log_l, side="right")
            for time in np.unique(times):
                shot, now = self.snapshots[time], times == time
                references = np.concatenate([shot.members, self.peaks])
                modes[now] = self.labels[self._closest(draws.points[now], references, shot)[1]]
        return modes

    def _closest(self, points: Array, references: Array, shot: Snapshot) -> tuple[Array, Array]:
        """The distance to, and the history's index of, the reference nearest to each point."""
        both = np.concatenate([points, self.points[references]])
        white = self.space.cube.unwrap(both) @ shot.metric
        distances, indices = nearest(white[: len(points)], white[len(points) :])
        return distances[:, 0], references[indices[:, 0]]

    def _inherit(self, shot: Snapshot, start: int) -> None:
        unnamed = start + np.flatnonzero(self.labels[start:] < 0)
        if len(unnamed):
            named = shot.members[self.labels[shot.members] >= 0]
            closest = self._closest(self.points[unnamed], named, shot)[1]
            self.labels[unnamed] = self.labels[closest]

    def _name_ending_clusters(self, shot: Snapshot) -> None:
        n_clusters = shot.labels.max() + 1
        ending = np.setdiff1d(shot.labels, shot.labels[self.labels[shot.members] >= 0])
        if not len(ending):
            return
        # The nodes of a graph: this snapshot's clusters, and after them the modes known so far.
        nodes = np.where(self.labels >= 0, n_clusters + self.labels, -1)
        unnamed = nodes[shot.members] < 0
        nodes[shot.members[unnamed]] = shot.labels[unnamed]
        later = np.flatnonzero(self.labels >= 0)
        later = later[:: 1 + len(later) // (2 * len(shot.members))]
        candidates = np.unique(np.concatenate([shot.members, later, np.array(self.peaks, int)]))
        chords = np.concatenate([self._chords(node, nodes, candidates, shot) for node in ending])
        chords = chords[self._passable(chords, nodes, shot)]
        groups = components(n_clusters + len(self), nodes[chords[:, 0]], nodes[chords[:, 1]])
        taken = np.delete(groups, ending)
        for group in np.unique(groups[ending]):
            members = shot.members[unnamed & (groups[shot.labels] == group)]
            if group not in taken:
                self.labels[members] = len(self)
                self.peaks.append(int(members[-1]))
            elif len(modes := np.flatnonzero(groups[n_clusters:] == group)):
                self.labels[members] = modes[0]

    def _chords(self, node: int, nodes: Array, candidates: Array, shot: Snapshot) -> Array:
        """Pairs of points on the shortest ways from a cluster to its neighbours, and uphill."""
        own, others = candidates[nodes[candidates] == node], candidates[nodes[candidates] != node]
        if not len(others):
            return np.empty((0, 2), dtype=int)
        distances, starts = self._closest(self.points[others], own, shot)
        order = np.argsort(distances)
        firsts = np.sort(np.unique(nodes[others[order]], return_index=True)[1])
        uphill = np.flatnonzero(others[order] > own[-1])
        chosen = order[np.union1d(firsts[:_NEIGHBOURS_TESTED], uphill[:2])]
        return np.column_stack([starts[chosen], others[chosen]])

    def _passable(self, chords: Array, nodes: Array, shot: Snapshot) -> Array:
        """Which chords stay inside the contour, or near the height of their cluster's peak."""
        cube = self.space.cube
        starts, ends = self.points[chords.T]
        along = cube.wrap(starts + _ALONG_CHORD[:, None, None] * cube.offsets(ends, starts))
        lowest = np.full(len(chords), np.inf)
        with suppress(Interrupted):  # Untested clusters are not called modes.
            log_l = self.space.likelihood(along.reshape(-1, cube.ndim))
            lowest = log_l.reshape(along.shape[:2]).min(axis=0)
        tops = np.full(nodes.max() + 1, -np.inf)
        np.maximum.at(tops, nodes[shot.members], self.log_l[shot.members])
        floors = tops[nodes[chords[:, 0]]] - _VALLEY_DEPTH
        return lowest >= np.minimum(floors, self.log_l[shot.members[0]])
