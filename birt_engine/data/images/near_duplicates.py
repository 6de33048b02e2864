"""Finding copies of a picture that were resized or saved again, by a small grey miniature."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from birt_engine.data.builtin.source import Pixels

SIDE = 16
# Two miniatures are of one picture if their root mean square difference is below both of these.
_MOST_LEVELS = 1.5
_MOST_OF_CONTRAST = 0.03  # of the picture's standard deviation
_ROWS_AT_ONCE = 256
_CANDIDATES_AT_ONCE = 16_384


def miniature(pixels: Pixels) -> NDArray[np.uint8]:
    grey = Image.merge("RGB", [Image.fromarray(channel) for channel in pixels]).convert("L")
    return np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.BILINEAR)).ravel()


def near_duplicates(sought: NDArray[np.uint8], among: NDArray[np.uint8]) -> dict[int, int]:
    """For each miniature in `sought` that has one, the row of its like in `among`.

    Likes have nearly the same mean, so each is compared with only a narrow band of the others.
    """
    means, their_means = sought.mean(axis=1), among.mean(axis=1)
    order, their_order = means.argsort(), their_means.argsort()
    ascending = their_means[their_order]
    found: dict[int, int] = {}
    for start in range(0, len(order), _ROWS_AT_ONCE):
        rows = order[start : start + _ROWS_AT_ONCE]
        low, high = ascending.searchsorted(means[rows[[0, -1]]] + [-_MOST_LEVELS, _MOST_LEVELS])
        centre = np.float32(means[rows].mean())  # small numbers keep the sums below exact enough
        ours = sought[rows] - centre
        allowed = np.minimum(_MOST_LEVELS, _MOST_OF_CONTRAST * ours.std(axis=1)) ** 2 * SIDE**2
        for first in range(low, high, _CANDIDATES_AT_ONCE):
            candidates = their_order[first : min(first + _CANDIDATES_AT_ONCE, high)]
            theirs = among[candidates] - centre
            squared = (theirs**2).sum(axis=1) - 2 * ours @ theirs.T  # less each row's own square
            is_near = squared.min(axis=1) + (ours**2).sum(axis=1) < allowed
            nearest = candidates[squared.argmin(axis=1)]
            found |= dict(zip(rows[is_near].tolist(), nearest[is_near].tolist(), strict=True))
    return dict(sorted(found.items()))
