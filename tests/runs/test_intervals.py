import pytest

from birt_engine.runs.intervals import wilson_interval


@pytest.mark.parametrize(
    ("correct", "images", "interval"),
    [(81, 263, (25.53, 36.62)), (0, 20, (0, 16.11)), (4, 4, (51.01, 100)), (0, 0, (0, 100))],
)
def test_wilsons_interval(correct, images, interval):
    assert wilson_interval(correct, images) == pytest.approx(interval, abs=0.005)
