"""Curves that have broken plotting libraries."""

from textual.app import App

from birt_tui.app.widgets.chart import Chart, Figure, Series, thin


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


def test_thinning_takes_means_and_leaves_short_curves_whole():
    assert thin([1, 3, 5, 7], points=2, start=10, length=4) == [[11, 13], [2, 6]]
    assert thin([1, 3], points=100, start=0, length=2) == [[0.5, 1.5], [1, 3]]
