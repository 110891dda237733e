"""The bone energy, and branch-and-mincut over a set of shape priors (Lempitsky et al. 2008)."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from chondra.arrays import Array, Floats, Integers, Mask
from chondra.segmentation.patchcut.mincut import cut_cost, min_cut

_EDGE_FLOOR = 0.3  # of a link's weight that no contrast removes
_LEAST_VARIANCE = np.float32(1e-9)  # a blank patch has none


@dataclass(frozen=True)
class BoneEnergy:
    """A voxel gains ``evidence`` as bone, and pays ``stiffness`` per mm on the wrong side of the prior."""

    neighbours: Integers
    links: Floats
    evidence: Floats
    stiffness: float

    def minimise(self, least: Floats, most: Floats) -> tuple[float, Mask]:
        """The least energy under any priors whose signed distances lie between ``least`` and ``most``.

        It is a lower bound for a set of priors, and exact for one.
        """
        as_bone = self.stiffness * np.maximum(least, 0) - self.evidence
        as_other = self.stiffness * np.maximum(-most, 0)
        inside = min_cut(self.neighbours, self.links, (as_other - as_bone).astype(np.float32, copy=False))
        unary = np.where(inside, as_bone, as_other).sum(dtype=np.float64)
        return float(unary) + cut_cost(self.neighbours, self.links, inside), inside


def contrast_links(neighbours: Integers, intensities: Floats, spacing: Floats, smoothness: float) -> Floats:
    """Links that cost ``smoothness`` mm of evidence per unit area, and less across an edge in the image."""
    following = neighbours[:, ::2]
    squared = np.square(intensities[following] - intensities[:, None]) * (following >= 0)
    likeness = np.exp(-squared / (2 * squared.mean(axis=0) + _LEAST_VARIANCE))
    return np.asarray((_EDGE_FLOOR + (1 - _EDGE_FLOOR) * likeness) * (smoothness / spacing).astype(np.float32))


def branch_and_mincut(energy: BoneEnergy, prior: Callable[[int], Floats], coordinates: Array) -> tuple[int, Mask]:
    """The candidate and the labelling with the least energy of all.

    ``prior(n)`` is candidate n's signed distance at each node. Sets are halved along their widest
    coordinate, best bound first, until a single candidate is on top.
    """
    queue: list[tuple[float, tuple[int, ...], Mask]] = []

    def push(members: Integers) -> None:
        least = most = prior(members[0])
        for member in members[1:]:
            distance = prior(member)
            least, most = np.minimum(least, distance), np.maximum(most, distance)
        bound, inside = energy.minimise(least, most)
        heapq.heappush(queue, (bound, tuple(members.tolist()), inside))

    push(np.arange(len(coordinates)))
    while True:
        _, members, inside = heapq.heappop(queue)
        if len(members) == 1:
            return members[0], inside
        places = coordinates[list(members)]
        order = np.argsort(places[:, np.ptp(places, axis=0).argmax()], kind="stable")
        for half in np.array_split(np.array(members)[order], 2):
            push(half)
