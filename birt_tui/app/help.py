"""The help screen, which lists every key."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.geometry import Size
from textual.screen import ModalScreen

from birt_tui.app.themes import HEADING
from birt_tui.app.widgets.cells import BLANK, beside, left, line, text, wrapped
from birt_tui.app.widgets.sheet import Page

_KEY_WIDTH = 13
_TOPICS = {
    "Everywhere": {
        "f2 f3 f4": "Presets, the run, the history",
        "f5": "The first screen: your own photos, or the demo",
        "f6": "Your named models",
        "esc": "Go back, or cancel slow work",
        "tab": "The next pane or field",
        "ctrl+p": "The command palette",
        "ctrl+t": "Light or dark",
        "f1 ?": "This help",
        "ctrl+q q": "Quit; a run is saved and stopped first",
    },
    "A folder of images": {
        "tab ↑ ↓": "In the prompt: complete the path, pick a name",
        "1 2 …": "Settle a doubt; ctrl+z takes the answer back",
        "↑ ↓ [ ]": "Choose a class, page its images",
        "ctrl+r": "Start to train, teach or evaluate",
        "o e": "Another folder; change the settings first",
        "n v": "The new model's name; test photos",
        "c a": "Teaching a model: all as one class; add a path",
    },
    "Models": {
        "enter": "Open a model's versions, classes and photos",
        "o a d": "Learn a folder, add a file or a run, delete",
        "t u r": "Teach, try or evaluate, review new photos",
    },
    "One model": {
        "1 to 3": "Versions, classes, photos",
        "i c": "Versions: put in use; compare with another",
        "p x": "Versions: pack as a file; prune the older ones",
        "n m x": "Classes: rename, merge, remove",
        "l x /": "Photos: relabel, forget, filter",
        "d y": "Rank the doubtful labels; take a suggestion",
        "ctrl+r": "Apply the edits, as one version",
        "ctrl+z": "Take back the last edit",
    },
    "Presets": {
        "enter": "Open a preset, a section or a list of choices",
        "↑ ↓": "The previous or next field",
        "ctrl+f": "Find a setting by its key, description or symbol",
        "ctrl+r": "Start a run, or queue it while another trains",
        "ctrl+g": "Sweep it over values and seeds",
        "ctrl+l": "Show or hide the settings with no effect",
        "ctrl+s": "Save; a built-in is saved under a new name",
        "ctrl+o": "Save as",
        "ctrl+n": "Duplicate the saved preset",
        "ctrl+z": "Revert all edits",
        "esc": "Back to the list of presets",
    },
    "Run": {
        "1 to 6": "Overview, loss, buffer, noise, accuracy, log",
        "7": "What a lesson cost, or a version's overview",
        "i v": "A version: put it in use; open its model",
        "u": "Use a finished run's model",
        "enter esc": "Open a card of the overview, and go back",
        "p s r": "Pause or continue, stop, resume",
        "e": "Copy the run's preset to the editor",
        "← →": "Loss and noise: one task, or all",
        "t l": "Loss: the terms apart, the log scale",
        "↑ ↓ [ ]": "Buffer: choose a class, page its exemplars",
        "m f": "Accuracy: the model, before or after fine-tuning",
    },
    "A run's model": {
        "1 to 5": "Classes, confusions, matrix, figures, try",
        "enter": "From a class to its mistakes, and on to trying them",
        "n N": "Matrix: the next or previous commonest mistake",
        "i": "Try an image or a folder, and see the attention",
        "s o": "Try: save the answers; open the image in a viewer",
        "v V": "Evaluate on another folder; back to the run's own",
        "c": "Evaluate under corruptions",
        "t": "Teach it new classes",
        "x": "Export the model, the evaluation or the history",
    },
    "Reviewing photos": {
        "enter 1 2 …": "Accept the model's answer; give another class",
        "n s u": "Name any class or a new one; skip; undo",
        "space g a": "Mark a photo, its group, or its class's sure photos",
        "v [ ]": "See the nearest known or the marked photos; page them",
        "o": "Open the photo in the system's viewer",
        "t f": "Teach the answers; review another folder",
    },
    "History": {
        "enter": "Open a run, or fold a sweep or a model",
        "/": "Filter by words, #tags, seed=1 or last>80",
        "o O": "Sort by the next column, reverse; or click a heading",
        "v": "Choose the columns",
        "space a": "Mark a run or a sweep; mark all that are shown",
        "c g": "Compare the marked; their table, or a sweep's",
        "t d": "Tag, delete: the marked, or the one at the cursor",
        "n": "Rename, tag and write a note",
        "m": "Open the run's named model, or make one of it",
        "r s u e": "Resume, stop, use the model, copy the preset",
    },
    "A sweep": {
        "← →": "Other measures",
        "enter": "Open a run",
        "s r": "Stop all, resume all",
        "x": "Export the report's tables and figures",
    },
    "Marks": {
        "●": "A setting that you changed; a marked run",
        "*": "Fine-tuned on old images beyond the memory",
        "v": "Evaluated on the validation share, not the test set",
        "═": "Fine-tuning, along the top of a loss chart",
    },
}


def _topics(titles: list[str], width: int) -> list[Content]:
    lines = []
    for title in titles:
        lines += [BLANK, text(title, HEADING)]
        for keys, meaning in _TOPICS[title].items():
            first, *others = wrapped(meaning, width - _KEY_WIDTH)
            lines.append(line(left(text(keys, "bold"), _KEY_WIDTH), first))
            lines += [other.pad_left(_KEY_WIDTH) for other in others]
    return lines[1:]


def _draw(size: Size) -> list[Content]:
    titles = list(_TOPICS)
    if size.width < 110:
        return _topics(titles, size.width)
    half = size.width // 2 - 2
    return beside(_topics(titles[:5], half), _topics(titles[5:], half), gap=4)


class HelpScreen(ModalScreen[None]):
    BINDINGS: ClassVar = [Binding("escape,f1,question_mark,q", "dismiss", "Close")]

    def compose(self) -> ComposeResult:
        page = Page(id="help")
        page.border_title, page.border_subtitle = "Help", "esc closes"
        yield page

    def on_mount(self) -> None:
        self.query_one(Page).show(_draw)
