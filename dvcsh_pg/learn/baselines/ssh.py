"""Semi-supervised hashing (Wang, Kumar and Chang 2010), with and without orthogonal projections."""

from typing import Any, ClassVar

import numpy as np

from ...model.encoder import Encoder
from ...vectors import Floats
from ..labels import Labels, Rows
from ..linalg import quantizing_rotation
from ..paper.label_similarity import MAX_SET_COMPARISONS, LabelSimilarity
from .linear import MOST_AXES, hyperplane_encoder, reduce
from .tuning import TunedHasher, labelled_rows, sample_rows

_ROUNDS = 20


class SSH(TunedHasher):
    """The top eigenvectors of M = Xᵀ S X + η Xᵀ X: S holds the labels or pairs, and every row adds to the variance.

    Any rotation of those eigenvectors is as orthogonal and has the same objective. Our reading takes the one that
    loses least to the signs, since the eigenvectors themselves give noise as many bits as they give the labels.
    """

    supervised = takes_pairs = True
    most_rows = int(MAX_SET_COMPARISONS**0.5)
    method: ClassVar[str] = "ssh"
    choices: ClassVar = {"eta": (0.001, 0.01, 0.1, 1, 10)}

    def _training_rows(self, labels: Labels, dimensions: int, rng: np.random.Generator) -> Rows:
        paired = np.concatenate([labels.must_link, labels.cannot_link])
        taught = np.union1d(labels.labelled, paired) if labels.has_pairs else labelled_rows(self, labels)
        others = np.setdiff1d(np.arange(labels.matrix.shape[0]), taught)
        return np.union1d(*(sample_rows(rows, self.most_rows, dimensions, rng) for rows in (taught, others)))

    def _train(self, X: Floats, labels: Labels, n_bits: int, rng: np.random.Generator, settings: Any) -> Encoder:
        mean, axes, V = reduce(X, max(MOST_AXES, n_bits), rng)
        # Centring the taught rows stops the many −1 entries of S from rewarding the direction of their mean.
        S = LabelSimilarity(labels)
        taught = V - V[S.entries > 0].mean(axis=0) if S.entries.any() else V
        fit, variance = (part / (np.linalg.norm(part) + 1e-12) for part in (taught.T @ (S @ taught), V.T @ V))
        M = (fit + settings["eta"] * variance).astype(np.float64)
        values, vectors = np.linalg.eigh(M)
        W = self._weights(M, values, vectors[:, -n_bits:], settings).astype(np.float32)
        W = W @ quantizing_rotation(V @ W, n_bits, rng, _ROUNDS)
        return hyperplane_encoder(self.method, mean, axes @ W, supervised=True)

    def _weights(self, M: Any, values: Any, top: Any, settings: Any) -> Any:
        return top


class NonorthogonalSSH(SSH):
    """SSH with a penalty ρ in place of orthogonality: W = L U, where L Lᵀ = I + M/ρ and U holds the eigenvectors."""

    method = "ssh-nonorthogonal"
    choices: ClassVar = {"rho": (0.001, 0.01, 0.1, 1, 10), **SSH.choices}

    def _weights(self, M: Any, values: Any, top: Any, settings: Any) -> Any:
        rho = settings["rho"] + max(-values[0], 0)  # I + M/ρ must be positive definite
        return np.linalg.cholesky(np.eye(len(M)) + M / rho) @ top
