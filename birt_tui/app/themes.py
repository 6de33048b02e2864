"""The app's light and dark themes, its text styles, and its colours for data."""

from textual.theme import Theme

MUTED = "$foreground 65%"
FAINT = "$foreground 22%"
HEADING = "bold $text-primary"
WARNING = "$text-warning"
ERROR = "$text-error"

DARK = Theme(
    name="birt-dark",
    primary="#6cb6ff",
    secondary="#8b98ad",
    accent="#f2b866",
    success="#6fd39a",
    warning="#f2b866",
    error="#ff7b86",
    foreground="#dfe5ee",
    background="#12161d",
    surface="#1b212b",
    panel="#283140",
    variables={"footer-background": "#1b212b", "footer-key-foreground": "#6cb6ff"},
)
LIGHT = Theme(
    name="birt-light",
    primary="#1663c7",
    secondary="#5b6779",
    accent="#a85d00",
    success="#17794a",
    warning="#a85d00",
    error="#c62839",
    foreground="#141a23",
    background="#fbfbf9",
    surface="#eceff2",
    panel="#d7dde6",
    dark=False,
    variables={"footer-background": "#eceff2", "footer-key-foreground": "#1663c7"},
)

# Of middling lightness, so that they read on every theme.
_SERIES = ("#3f97f0", "#e58329", "#2fab74", "#dd5f9f", "#9a78ec", "#b39b12", "#1fa9ba", "#e55c55")
COLOURS = len(_SERIES)


def series_colour(index: int) -> str:
    """The colour of a task, a term or a run, the same in every panel."""
    return _SERIES[index % len(_SERIES)]
