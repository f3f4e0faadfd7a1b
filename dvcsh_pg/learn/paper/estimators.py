"""The paper's solver as estimators: DVC-SH, and its variants SH and SHL."""

from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np

from ...errors import InputError
from ...layers import Layer
from ...limits import whole_number
from ...model.encoder import Encoder
from ...vectors import Floats
from ..base import Hasher, one_of, real_number
from ..dvc import READINGS, dvc_weights
from ..labels import Labels, Rows
from ..linalg import signs
from .alternation import JointProblem, bit_blocks
from .consensus import Consensus
from .dvc_similarity import kernel_factor, weighted_distances
from .label_similarity import LabelSimilarity
from .projection import fitted_projection

MAX_LENGTH = 1e30
MAX_RAW_LENGTH = 1e12  # sums of squares must fit float32
MAX_ANCHORS = 10_000


class PaperDVCSH(Hasher):
    """DVC-SH by Eq. 2 to 12 of the paper. `DVCSH` gives better codes; this is here to compare with.

    Parameters
    ----------
    weighting : the reading of Eq. 2, as in `dvc_weights`.
    p : the power in Eq. 3, from 0.1 to infinity.
    bandwidth : σ² of the kernel. By default the mean of S_DVC about cancels the cannot-link entries of S_label.
    n_anchors : the rank of S_DVC's Nyström factor, which is exact for that many rows.
    sparsity : λ in Eq. 5.
    alpha : α in Eq. 8.
    tol, max_rounds : stop when a round lowers Eq. 8 by less than this share, or after this many rounds.
    rescale : measure X in Eq. 8 in units of its root mean square row length. Large values drown the labels.
    start : the first B. "neutral" is ½ and a little noise; "consensus", SHL's default, is noise multiplied by S.
    projection : "fitted" encodes by a regression from the rows to their codes, "literal" by the P of Eq. 12.

    Attributes
    ----------
    codes_ : the packed codes B of the training rows. An index stores those of `transform` instead.
    decoder_ : P of Eq. 12, shape (D, C).
    projection_ : the matrix that encodes, shape (D, C).
    objective_ : Eq. 8 after each round.
    """

    takes_pairs = True
    method: ClassVar[str] = "dvcsh-paper"
    _default_start: ClassVar[str] = "neutral"

    def __init__(
        self,
        n_bits: int = 256,
        *,
        weighting: str = "cardinality",
        p: float = 2.0,
        bandwidth: float | None = None,
        n_anchors: int = 64,
        sparsity: float = 0.1,
        alpha: float = 1e-3,
        tol: float = 1e-4,
        max_rounds: int = 20,
        rescale: bool = True,
        start: str | None = None,
        projection: str = "fitted",
        random_state: Any = None,
        unlabelled: Hashable = None,
    ) -> None:
        super().__init__(n_bits, random_state=random_state, unlabelled=unlabelled)
        self.weighting = weighting
        self.p = p
        self.bandwidth = bandwidth
        self.n_anchors = n_anchors
        self.sparsity = sparsity
        self.alpha = alpha
        self.tol = tol
        self.max_rounds = max_rounds
        self.rescale = rescale
        self.start = start
        self.projection = projection

    def _training_rows(self, labels: Labels, dimensions: int, rng: np.random.Generator) -> Rows:
        if not labels.informative:
            return super()._training_rows(labels, dimensions, rng)
        # In the paper every training row has a label. The Laplacian would pull the others onto one code.
        return np.union1d(labels.labelled, np.concatenate([labels.must_link, labels.cannot_link]))

    def _learn(self, X: Floats, labels: Labels, rng: np.random.Generator) -> Encoder:
        self._check_options()
        similarity = LabelSimilarity(labels)
        consensus = Consensus(similarity, self._visual_factor(X, similarity, rng), self.sparsity)
        unit = self._unit(X)
        X /= unit
        B = self._first_codes(consensus, rng)
        P, self.objective_ = JointProblem(X, consensus, self.alpha).solve(B, self.tol, self.max_rounds)
        del consensus
        B -= B.mean(axis=0, dtype=np.float64)
        self.codes_ = np.packbits(B > 0, axis=1)
        # The mean of x · P over the training rows, which is each bit's threshold, is (mean row) · P.
        mean = X.mean(axis=0, dtype=np.float64).astype(np.float32)
        X -= mean
        projection = P if self.projection == "literal" else fitted_projection(X, signs(B), rng)
        self.projection_, self.decoder_ = projection / unit, P * unit
        layer = Layer((0,), self.projection_.T, -mean @ projection)
        supervised = labels.informative or labels.has_pairs
        return Encoder(X.shape[1], [layer], projection=1, method=self.method, supervised=supervised)

    def _check_options(self) -> None:
        one_of("weighting", self.weighting, READINGS)
        real_number("p", self.p, 0.1, np.inf)
        if self.bandwidth is not None:
            real_number("bandwidth", self.bandwidth, 1e-30, 1e30)
        whole_number("n_anchors", self.n_anchors, 1, MAX_ANCHORS)
        real_number("sparsity", self.sparsity, 0, 1e12)
        real_number("alpha", self.alpha, 1e-6, 1e12)
        real_number("tol", self.tol, 0, 1)
        whole_number("max_rounds", self.max_rounds, 1, 10_000)
        one_of("start", self.start, (None, "neutral", "consensus"))
        one_of("projection", self.projection, ("fitted", "literal"))
        one_of("rescale", self.rescale, (True, False))

    def _unit(self, X: Floats) -> float:
        length = float(np.einsum("ij,ij->", X, X, dtype=np.float64) / len(X)) ** 0.5
        if length and not 1 / MAX_LENGTH <= length <= (MAX_LENGTH if self.rescale else MAX_RAW_LENGTH):
            raise InputError(f"Rows of a typical length of {length:g} are beyond float32.", hint="Scale the vectors.")
        return length if self.rescale and length else 1.0

    def _weights(self, X: Floats) -> Floats:
        return dvc_weights(X, self.weighting)

    def _visual_factor(self, X: Floats, similarity: LabelSimilarity, rng: np.random.Generator) -> Floats:
        weights, anchors = self._weights(X), X[rng.permutation(len(X))[: self.n_anchors]]
        bandwidth = self.bandwidth
        if bandwidth is None:
            mean_distance = weighted_distances(anchors, anchors, weights, self.p).mean() or 1.0
            bandwidth = mean_distance / -np.log(_mean_similarity(similarity))
        return kernel_factor(X, anchors, weights, self.p, bandwidth)

    def _first_codes(self, consensus: Consensus, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal((len(consensus.degrees), self.n_bits), np.float32)
        if (self.start or self._default_start) == "neutral":
            return 0.5 + 0.01 * noise
        for bits in bit_blocks(noise):
            noise[:, bits] = consensus @ (noise[:, bits] - noise[:, bits].mean(axis=0))
        noise -= noise.mean(axis=0)
        return np.clip(0.5 + 0.25 * noise / (noise.std() or 1), 0, 1)


def _mean_similarity(labels: LabelSimilarity) -> float:
    """The value that the default bandwidth gives S_DVC at the mean distance."""
    if 0 < labels.entries.mean() < len(labels.entries) / 2:
        return 1e-8  # a wider kernel drowns scattered pairs
    # Where the two cancel, L is negative only along directions that keep each class together.
    return max(labels.cannot_link_share(), 0.01)


class PaperSH(PaperDVCSH):
    """The paper's variant SH: w = 1, so `weighting` has no effect."""

    method = "dvcsh-paper-sh"

    def _weights(self, X: Floats) -> Floats:
        return dvc_weights(X, "uniform")


class PaperSHL(PaperDVCSH):
    """The paper's variant SHL: only S_label enters Eq. 5, so the kernel's parameters have no effect."""

    method = "dvcsh-paper-shl"
    # Nothing cancels the cannot-link entries, so nearly every corner of the box is a local minimum.
    _default_start = "consensus"

    def _visual_factor(self, X: Floats, similarity: LabelSimilarity, rng: np.random.Generator) -> Floats:
        return np.empty((len(X), 0), np.float32)
