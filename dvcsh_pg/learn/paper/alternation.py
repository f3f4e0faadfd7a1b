"""The joint problem of the paper's Section IV-C. X is (N, D) and B is (N, C) here, the paper's transposed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...vectors import Floats
from .consensus import Consensus
from .lbfgs import minimise_in_box
from .passes import dot, row_blocks

# Step 1 takes this many bits at a time, so that L-BFGS's memory does not grow with the code length.
_BLOCK_BITS = 32
_LBFGS_STEPS = 10


@dataclass(frozen=True, eq=False)
class JointProblem:
    """Eq. 8, with B relaxed to the box [0, 1]."""

    X: Floats
    consensus: Consensus
    alpha: float

    def solve(self, B: Floats, tol: float, max_rounds: int) -> tuple[Floats, list[float]]:
        """Alternate the two steps from P = I, changing `B` in place. Returns P, and Eq. 8 after each round."""
        P = np.eye(self.X.shape[1], B.shape[1], dtype=np.float32)
        values = [self.objective(B, P)]
        for _ in range(max_rounds):
            for bits in bit_blocks(B):
                B[:, bits] = self._better_codes(B, P, bits, tol * abs(values[-1]))
            P = self.best_projection(B)
            values.append(self.objective(B, P))
            if values[-2] - values[-1] <= tol * abs(values[-2]):
                break
        return P, values[1:]

    def objective(self, B: Floats, P: Floats) -> float:
        """Eq. 8."""
        value = self.alpha * (dot(B, B) + dot(P, P))
        for rows in row_blocks(B):
            error = self.X[rows] - B[rows] @ P.T
            value += dot(error, error)
        return value + sum(dot(B[:, bits], self.consensus.laplacian_times(B[:, bits])) for bits in bit_blocks(B))

    def gradient(self, B: Floats, P: Floats, bits: slice, scale: float = 1.0) -> Callable[[Floats], Floats]:
        """Eq. 10 for the columns `bits` of B, times `scale`, as a function of those columns."""
        coupling = P.T @ P[:, bits]
        own = coupling[bits] + self.alpha * np.eye(coupling.shape[1], dtype=np.float32)
        coupling[bits] = 0
        fixed = B @ coupling - self.X @ P[:, bits]

        def at(block: Floats) -> Floats:
            result = self.consensus.laplacian_times(block)
            for rows in row_blocks(block):
                result[rows] += fixed[rows] + block[rows] @ own
                result[rows] *= 2 * scale
            return result

        return at

    def best_projection(self, B: Floats) -> Floats:
        """Eq. 12: shape (D, C)."""
        # B can lie so close to a constant that float32 would lose the rest of BᵀB.
        gram, cross = self.alpha * np.eye(B.shape[1]), np.zeros((B.shape[1], self.X.shape[1]))
        for rows in row_blocks(B):
            codes = B[rows].astype(np.float64)
            gram += codes.T @ codes
            cross += codes.T @ self.X[rows]
        return np.linalg.solve(gram, cross).T.astype(np.float32)

    def _better_codes(self, B: Floats, P: Floats, bits: slice, tolerance: float) -> Floats:
        curvature = 2 * float(np.abs(self.consensus.degrees).mean() + np.square(P).sum(axis=0).mean() + self.alpha)
        least_gain = tolerance / len(bit_blocks(B)) / curvature
        return minimise_in_box(self.gradient(B, P, bits, 1 / curvature), B[:, bits].copy(), least_gain, _LBFGS_STEPS)


def bit_blocks(B: Floats) -> list[slice]:
    return [slice(start, start + _BLOCK_BITS) for start in range(0, B.shape[1], _BLOCK_BITS)]
