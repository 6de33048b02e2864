"""The figure of paired differences."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from birt_engine.studies.reports.measures import heading
from birt_engine.studies.reports.paired import CONFIDENCE, paired_difference
from birt_engine.studies.reports.plot_style import plot_text
from birt_engine.studies.reports.rows import Row

_LABEL_WIDTH = 36


def differences_figure(rows: Sequence[Row], reference: Row, measures: Sequence[str]) -> Figure:
    """A panel for each measure, with a line for each row's interval."""
    figure = Figure(figsize=(2 + 1.8 * len(measures), 1 + 0.4 * len(rows)))
    panels = figure.subplots(1, len(measures), sharey=True, squeeze=False)[0]
    for axes, key in zip(panels, measures, strict=True):
        axes.axvline(0, color="grey", linewidth=0.8)
        for place, row in enumerate(rows):
            _, mean, _, high, _ = paired_difference(row, reference, key)
            if mean is not None:
                reach = None if high is None else high - mean
                axes.errorbar(mean, place, xerr=reach, fmt="C0o", markersize=4, capsize=3)
        axes.set_title(plot_text(heading(key), _LABEL_WIDTH // 2))
    panels[0].set_yticks(range(len(rows)), [plot_text(r.label, _LABEL_WIDTH, 2) for r in rows])
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    caption = f"Each row less {reference.label}, paired by seed, with {CONFIDENCE:.0%} intervals"
    figure.supxlabel(plot_text(caption, round(12 * figure.get_figwidth())), fontsize="medium")
    return figure
