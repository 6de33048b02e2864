"""Curves that have broken plotting libraries."""

import random
from itertools import pairwise

import pytest
from textual.app import App

from birt_tui.app.widgets.chart import Chart, Figure, Series, fit_axis, thin


class OneChart(App):
    def compose(self):
        yield Chart()


async def test_flat_huge_tiny_and_lone_values_are_drawn():
    async with OneChart().run_test(size=(40, 12)) as pilot:
        for ys in ([1, 1e30], [1e12], [0.5, 0.5 + 1e-15], [0, 1e-30], [0.0, 0.0], [-2.0, 1.0]):
            for logarithmic in (False, True):
                series = Series([0.2, 0.8][: len(ys)], ys, "red")
                figure = Figure([series], logarithmic=logarithmic)
                pilot.app.query_one(Chart).show(lambda _, figure=figure: figure)
                await pilot.pause()
                drawn = pilot.app.export_screenshot()
                has_curve = "•" in drawn or any("⠁" <= character <= "⣿" for character in drawn)
                assert has_curve == (max(ys) > 0 or not logarithmic), (ys, logarithmic)


def test_ticks_are_round_and_evenly_spaced_at_any_height():
    rng = random.Random(0)
    for rows in list(range(1, 40)) * 10:
        low = rng.choice([0, rng.uniform(-5, 95)])
        high = low + 10 ** rng.uniform(-3, 3)
        bottom, top, ticks = fit_axis(low, high, rows)
        assert bottom <= low < high <= top
        places = [(tick - bottom) / (top - bottom) * rows - 0.5 for tick in ticks]
        assert places == pytest.approx([round(place) for place in places], abs=1e-4)
        assert len({round(b - a) for a, b in pairwise(places)}) <= 1
        assert len(ticks) >= min(2, rows // 2)
        assert all(tick == pytest.approx(float(f"{tick:.6g}")) for tick in ticks)


async def test_a_band_tints_the_cells_between_its_edges():
    async with OneChart().run_test(size=(40, 14)) as pilot:
        series = Series([0, 1], [5, 5], "#ff0000", lows=[4, 0], highs=[6, 10])
        pilot.app.query_one(Chart).show(lambda _: Figure([series]))
        await pilot.pause()
        canvas = pilot.app.query_one("#plot")
        first, last = (
            [y for y in range(1, 12) if " on #" in canvas.get_pixel(x, y)[1]]
            for x in (1, canvas.size.width - 2)
        )
        assert (first, last) == ([5, 6, 7], list(range(1, 12)))


def test_thinning_takes_means_and_leaves_short_curves_whole():
    assert thin([1, 3, 5, 7], points=2, start=10, length=4) == [[11, 13], [2, 6]]
    assert thin([1, 3], points=100, start=0, length=2) == [[0.5, 1.5], [1, 3]]
