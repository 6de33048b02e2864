"""How far an accuracy that was measured on few images may lie from the true one."""

import math

_Z = 1.959964  # the normal quantile for 95%


def wilson_interval(correct: float, images: int) -> tuple[float, float]:
    """The 95% interval of Wilson (1927), in percent. With no images it is 0 to 100."""
    if not images:
        return 0.0, 100.0
    middle = correct + _Z**2 / 2
    reach = _Z * math.sqrt(correct * (images - correct) / images + _Z**2 / 4)
    low, high = (100 * (middle + side) / (images + _Z**2) for side in (-reach, reach))
    return (low if correct else 0.0), (high if correct < images else 100.0)
