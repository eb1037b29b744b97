"""How far results are from the FP32 ones."""

import numpy as np

SCORE_MARGIN = 0.03
LEAST_OVERLAP = 0.9


def tensor_error(found: list[np.ndarray], expected: list[np.ndarray]) -> float:
    """The distance over the norm, for the worst of the tensors."""
    pairs = zip(found, expected, strict=True)
    return float(np.max([np.linalg.norm(ours - right) / np.linalg.norm(right) for ours, right in pairs]))


def int8_error(found: list[np.ndarray], exact: list[np.ndarray], reference: list[np.ndarray]) -> float:
    """The distance from FP32 over that of a reference INT8 run, for the worst picture of the worst tensor.

    The batch repeats the references' pictures in turn.
    """
    ratios = [
        np.linalg.norm(picture - right[index % len(right)])
        / np.linalg.norm((rounded - right)[index % len(right)])
        for ours, right, rounded in zip(found, exact, reference, strict=True)
        for index, picture in enumerate(ours)
    ]
    return float(np.max(ratios))


def forget_tied_classes(rows: np.ndarray, scores: np.ndarray) -> None:
    """Where a box has only its best class, rounding may pick another that scores much the same."""
    ranked = np.sort(scores)
    tied = ranked[..., -1][ranked[..., -1] - ranked[..., -2] < SCORE_MARGIN]
    rows[np.isin(rows[:, 4], tied), 5] = np.nan


def has_partner(row: np.ndarray, others: np.ndarray) -> bool:
    differs = (abs(others[:, 5:] - row[5:]) > 0).any(1)
    others = others[~differs & (abs(others[:, 4] - row[4]) <= SCORE_MARGIN)]
    shared = (np.minimum(others[:, 2:4], row[2:4]) - np.maximum(others[:, :2], row[:2])).clip(0).prod(1)
    joint = (others[:, 2:4] - others[:, :2]).prod(1) + (row[2:4] - row[:2]).prod() - shared
    return bool((shared >= LEAST_OVERLAP * joint).any())


def box_error(found: np.ndarray, expected: np.ndarray, threshold: float) -> float:
    """The share of both sides' boxes with no partner on the other, leaving out those near the threshold.

    A row is a box's corners, score, class and picture. A class of NaN matches any.
    """
    matches = [
        has_partner(row, others)
        for rows, others in ((found, expected), (expected, found))
        for row in rows[rows[:, 4] > threshold + SCORE_MARGIN]
    ]
    return 1 - sum(matches) / max(len(matches), 1)
