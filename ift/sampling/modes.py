"""Follow the clusters of live points through a run, and divide the cube among its modes.

A mode ends as a cluster with no survivors. Such a cluster may also be a piece of a thin ridge,
so it counts only if the likelihood has a valley on every tested way to its neighbours. Going
back in time, each dead point then joins the mode of the nearest point that outlived it.
"""

from contextlib import suppress

import numpy as np

from ift.runtime import Array
from ift.sampling.geometry import components, nearest, squared_norms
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
        self._tested: set[int] = set()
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

    def merge_slopes(self, draws: Draws, modes: Array) -> tuple[Array, Array]:
        """Merge each mode from whose best point a way leads up into another, with no valley.

        `draws` are further points, and `modes` theirs. Returns the new number of each old mode,
        and the old numbers of those that remain.
        """
        targets = np.arange(len(self))
        if len(self) == 1:
            return targets, targets
        points, log_l, modes = self._with(draws, modes)
        for mode in range(len(self)):
            own = np.flatnonzero(modes == mode)
            best = int(own[log_l[own].argmax()])
            higher = np.flatnonzero(log_l > log_l[best])
            if len(higher) and best not in self._tested:
                self._tested.add(best)
                offsets = self.space.cube.offsets(points[higher], points[best])
                distances = squared_norms(offsets @ self.snapshots[-1].metric)
                ends = higher[np.argsort(distances)[:_NEIGHBOURS_TESTED]]
                with suppress(Interrupted):
                    lowest = self._lowest(points[[best]], points[ends])
                    if lowest.max() >= log_l[best] - _VALLEY_DEPTH:
                        targets[mode] = modes[ends[lowest.argmax()]]
        while not np.array_equal(targets[targets], targets):
            targets = targets[targets]
        kept, renamed = np.unique(targets, return_inverse=True)
        self.labels, self.peaks = renamed[self.labels], [self.peaks[mode] for mode in kept]
        return renamed, kept

    def ridges(self, draws: Draws, modes: Array) -> Array:
        """Equal labels for modes that are pieces of one level ridge.

        Live points lie too far apart on a thin, curved ridge for straight ways between them to
        stay on it. With the further `draws`, the tops of its pieces touch.
        """
        links = [np.empty((0, 2), int)]
        points, log_l, modes = self._with(draws, modes)
        peaks = np.full(len(self), -np.inf)
        np.maximum.at(peaks, modes, log_l)
        top = log_l > peaks[modes] - _VALLEY_DEPTH / 2
        points, modes = points[top], modes[top]
        for mode, peak in enumerate(peaks):
            is_level = np.abs(peaks - peak) < _VALLEY_DEPTH
            own, others = points[modes == mode], np.flatnonzero((modes != mode) & is_level[modes])
            if not len(others) or not len(own):
                continue
            both = np.concatenate([own, points[others]])
            white = self.space.cube.unwrap(both) @ self.snapshots[-1].metric
            gaps, starts = (x[:, 0] for x in nearest(white[len(own) :], white[: len(own)]))
            chosen = _nearest_of_each(gaps, modes[others])
            chosen = chosen[gaps[chosen] < np.ptp(white[: len(own)], axis=0).max() / 2]
            partners = modes[others[chosen]]
            with suppress(Interrupted):
                lowest = self._lowest(own[starts[chosen]], points[others[chosen]])
                partners = partners[lowest >= np.maximum(peak, peaks[partners]) - _VALLEY_DEPTH]
                links.append(np.column_stack([np.full(len(partners), mode), partners]))
        return components(len(self), *np.concatenate(links).T)

    def _with(self, draws: Draws, modes: Array) -> tuple[Array, Array, Array]:
        """The points, ln L and modes of the history, followed by these."""
        return (
            np.concatenate([self.points, draws.points]),
            np.concatenate([self.log_l, draws.log_l]),
            np.concatenate([self.labels, modes]),
        )

    def _lowest(self, starts: Array, ends: Array) -> Array:
        """The lowest ln L at a few places along each straight way."""
        cube = self.space.cube
        along = cube.wrap(starts + _ALONG_CHORD[:, None, None] * cube.offsets(ends, starts))
        log_l = self.space.likelihood(along.reshape(-1, cube.ndim))
        return log_l.reshape(along.shape[:2]).min(axis=0)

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
            members = shot.members[np.isin(shot.labels, ending[groups[ending] == group])]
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
        uphill = order[others[order] > own[-1]]
        chosen = np.union1d(_nearest_of_each(distances, nodes[others]), uphill[:2])
        return np.column_stack([starts[chosen], others[chosen]])

    def _passable(self, chords: Array, nodes: Array, shot: Snapshot) -> Array:
        """Which chords stay inside the contour, or near the height of their cluster's peak."""
        lowest = np.full(len(chords), np.inf)
        with suppress(Interrupted):  # Untested clusters are not called modes.
            lowest = self._lowest(*self.points[chords.T])
        tops = np.full(nodes.max() + 1, -np.inf)
        np.maximum.at(tops, nodes[shot.members], self.log_l[shot.members])
        floors = tops[nodes[chords[:, 0]]] - _VALLEY_DEPTH
        return lowest >= np.minimum(floors, self.log_l[shot.members[0]])


def _nearest_of_each(distances: Array, labels: Array) -> Array:
    """The index of the nearest point with each label, for the few nearest labels."""
    order = np.argsort(distances)
    return order[np.sort(np.unique(labels[order], return_index=True)[1])[:_NEIGHBOURS_TESTED]]
