"""A tree of small cells, each around a centre. sql/layouts/descent.sql descends it in the same way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...bits import Codes
from ...limits import BEAM, WIDE_BEAM
from .clustering import k_majority, members, signs
from .evening import even_leaves
from .layout import Ints

ROOT = -1
LEAF_ROWS = 64
# A ranked node is distance * 2**32 + node, so that one number sorts by both.
NO_NODE = np.iinfo(np.int64).max

_MAX_FANOUT = 64
_REFINEMENTS = 2
_PAIRS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Nodes:
    """The leaves come first, then each level above them. The children of one node are consecutive."""

    centres: Any
    parents: Ints

    @classmethod
    def grown(cls, sample: Any, leaves: int, cluster: Callable[[Any, int], tuple[Any, Ints]]) -> Self:
        """From the top down. `cluster` gives up to so many centres for some rows, and each row's centre."""
        groups, levels = [np.arange(len(sample))], []
        for count in level_sizes(leaves):
            found = [cluster(sample[group], max(1, round(count * len(group) / len(sample)))) for group in groups]
            parents = np.arange(len(groups)).repeat([len(centres) for centres, _ in found])
            levels.append((np.concatenate([centres for centres, _ in found]), parents))
            groups = [
                group[own]
                for group, (centres, cells) in zip(groups, found, strict=True)
                for own in members(cells, len(centres))
            ]
        return cls.of_levels(levels)

    @classmethod
    def of_levels(cls, levels: Sequence[tuple[Any, Ints]]) -> Self:
        """From the top down: each level's centres, and the place of each one's parent in the level before."""
        upwards = levels[::-1]
        starts = [*np.cumsum([len(centres) for centres, _ in upwards[:-1]]), ROOT]
        return cls(
            np.concatenate([centres for centres, _ in upwards]),
            np.concatenate([parents + start for (_, parents), start in zip(upwards, starts, strict=True)]),
        )

    @cached_property
    def leaves(self) -> int:
        return len(self.parents) if self.parents[0] == ROOT else int(self.parents[0])

    @cached_property
    def levels(self) -> int:
        node, count = 0, 0
        while node != ROOT:
            node, count = self.parents[node], count + 1
        return count

    @cached_property
    def families(self) -> tuple[Ints, Ints]:
        """Each node's first child, and its number of children."""
        fanouts = np.bincount(self.parents[self.parents != ROOT], minlength=len(self.parents))
        return fanouts.cumsum() - fanouts, fanouts


class Tree(Nodes):
    """Nodes whose centres are codes."""

    centres: Codes

    @classmethod
    def fit(cls, sample: Codes, leaves: int) -> "Tree":
        """Cluster level by level, and then let each code move to the leaf that a search would reach."""
        tree = cls.grown(sample, leaves, k_majority)
        for _ in range(_REFINEMENTS):
            tree = tree.with_leaves(*even_leaves(sample, tree.place(sample), tree.parents[: tree.leaves]))
        return tree

    def with_leaves(self, centres: Codes, parents: Ints) -> "Tree":
        """The same nodes above other leaves. Sisters with one centre become one leaf."""
        leaves = np.unique(np.column_stack([parents, centres]), axis=0)
        parents = np.concatenate([leaves[:, 0], self.parents[self.leaves :]])
        parents[parents != ROOT] += len(leaves) - self.leaves
        return Tree(np.concatenate([leaves[:, 1:].astype(np.uint8), self.centres[self.leaves :]]), parents)

    def place(self, codes: Codes) -> Ints:
        return node_of(self.nearest(codes, 1)[:, 0])

    def nearest(self, codes: Codes, probes: int) -> NDArray[np.int64]:
        """Each code's `probes` nearest leaves, ranked: shape (len(codes), at most `probes`), padded with NO_NODE."""
        wanted = [beam(probes, self.leaves)] * (self.levels - 1) + [probes]
        step = max(1, _PAIRS_AT_ONCE // min(wanted[0] * _MAX_FANOUT, len(self.parents)))
        ranked = np.full((len(codes), min(probes, self.leaves)), NO_NODE)
        for start in range(0, len(codes), step):
            part = codes[start : start + step]
            best = _least(self._tops(part), wanted[0])
            for count in wanted[1:]:
                best = _least(self._children(part, best), count)
            ranked[start : start + step, : best.shape[1]] = best[:, : ranked.shape[1]]
        return ranked

    def bounds(self, leaf_radii: Ints) -> tuple[Ints, Ints]:
        """For each node, distances that no code in its leaves exceeds: from its parent's centre, and from its own."""
        extents, radii = np.zeros((2, len(self.parents)), np.int64)
        radii[: self.leaves] = leaf_radii
        inner = np.flatnonzero(self.parents != ROOT)
        to_parent = np.bitwise_count(self.centres[inner] ^ self.centres[self.parents[inner]]).sum(
            axis=1, dtype=np.int64
        )
        for _ in range(self.levels - 1):
            extents[inner] = np.minimum(radii[inner] + to_parent, 8 * self.centres.shape[1])
            np.maximum.at(radii, self.parents[inner], extents[inner])
        return extents, radii

    def _tops(self, codes: Codes) -> NDArray[np.int64]:
        nodes, top_signs = self._top_level
        distances = len(top_signs) / 2 - 2 * (signs(codes) @ top_signs)
        return distances.astype(np.int64) << 32 | nodes

    def _children(self, codes: Codes, ranked: NDArray[np.int64]) -> NDArray[np.int64]:
        """All children of each code's `ranked` nodes, themselves ranked but in no order."""
        firsts, fanouts = self.families
        parents = np.where(ranked == NO_NODE, 0, node_of(ranked)).ravel()  # node 0 is a leaf, and has no child
        counts = fanouts[parents]
        nodes = np.arange(counts.sum()) + (firsts[parents] - counts.cumsum() + counts).repeat(counts)
        per_code = counts.reshape(ranked.shape).sum(axis=1)
        distances = np.zeros(len(nodes), np.uint16)
        for own, theirs in zip(_words(codes), self._centre_words, strict=True):
            distances += np.bitwise_count(own.repeat(per_code) ^ theirs.take(nodes))
        children = np.full((len(codes), per_code.max()), NO_NODE)
        children[np.arange(children.shape[1]) < per_code[:, None]] = distances.astype(np.int64) << 32 | nodes
        return children

    @cached_property
    def _top_level(self) -> tuple[Ints, NDArray[np.float32]]:
        nodes = np.flatnonzero(self.parents == ROOT)
        return nodes, signs(self.centres[nodes]).T

    @cached_property
    def _centre_words(self) -> NDArray[np.uint64]:
        return _words(self.centres)


def level_sizes(leaves: int) -> list[int]:
    """How many nodes each level has, from the top. A search then ranks about equally many on each."""
    levels = 1
    while leaves > BEAM * _MAX_FANOUT**levels:
        levels += 1
    return [round(BEAM * (leaves / BEAM) ** (level / levels)) for level in range(1, levels + 1)]


def beam(probes: int, leaves: int) -> int:
    """How many nodes a search keeps on each level above the leaves."""
    if probes >= leaves:
        return leaves
    return BEAM if probes <= WIDE_BEAM else max(WIDE_BEAM, probes // BEAM)


def node_of(ranked: NDArray[np.int64]) -> NDArray[np.int64]:
    return ranked & 0xFFFFFFFF


def distance_of(ranked: NDArray[np.int64]) -> NDArray[np.int64]:
    return ranked >> 32


def _least(ranked: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    return ranked.min(axis=1, keepdims=True) if count == 1 else np.sort(ranked, axis=1)[:, :count]


def _words(codes: Codes) -> NDArray[np.uint64]:
    """Codes in pieces of 64 bits: shape (pieces, len(codes))."""
    padded = np.zeros((len(codes), -(-codes.shape[1] // 8) * 8), np.uint8)
    padded[:, : codes.shape[1]] = codes
    return np.ascontiguousarray(padded.view(np.uint64).T)
