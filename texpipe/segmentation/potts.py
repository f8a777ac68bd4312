"""The Potts model: labels that follow their evidence, with a price on every border."""

import numpy as np

from texpipe.core.compiled import compiled

# The first four lead to later cells in reading order, and the last four back from them.
_DOWN = np.array([0, 1, 1, 1, 0, -1, -1, -1])
_ACROSS = np.array([1, 0, 1, -1, -1, 0, -1, 1])
_WEIGHTS = np.array([1, 1, 0.5**0.5, 0.5**0.5] * 2, np.float32)


@compiled
def _pass_messages(beliefs: np.ndarray, prices: np.ndarray, sweeps: int) -> None:
    height, width, classes = beliefs.shape
    received = np.zeros((height, width, 8, classes), np.float32)
    offer = np.empty(classes, np.float32)
    for sweep in range(2 * sweeps):
        is_back = sweep % 2 == 1
        first = 4 if is_back else 0
        for step in range(height * width):
            row, column = divmod(height * width - 1 - step if is_back else step, width)
            for direction in range(first, first + 4):
                down, across = row + _DOWN[direction], column + _ACROSS[direction]
                if not (0 <= down < height and 0 <= across < width):
                    continue
                price = _WEIGHTS[direction] * min(prices[row, column], prices[down, across])
                best = np.float32(-1e30)
                for index in range(classes):
                    offer[index] = (
                        np.float32(0.25) * beliefs[row, column, index] - received[row, column, direction ^ 4, index]
                    )
                    best = max(best, offer[index])
                for index in range(classes):
                    message = max(offer[index] - best, -price)
                    beliefs[down, across, index] += message - received[down, across, direction, index]
                    received[down, across, direction, index] = message


def potts_beliefs(evidence: np.ndarray, prices: np.ndarray | float, sweeps: int = 10) -> np.ndarray:
    """Scores (H, W, N) whose largest marks each cell's class, from log likelihoods (H, W, N).

    A border between two of eight neighbours costs the lower of their `prices` (H, W). The method is sequential
    tree-reweighted message passing (Kolmogorov 2006).
    """
    beliefs = np.array(evidence, np.float32, order="C")
    _pass_messages(beliefs, np.broadcast_to(prices, evidence.shape[:2]).astype(np.float32, "C"), sweeps)
    return beliefs
