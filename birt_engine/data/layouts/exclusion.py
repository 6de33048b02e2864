"""`data.exclude`: patterns, as in `.gitignore`, of the files and folders to leave out."""

import os
import re
from collections.abc import Callable, Sequence

from birt_engine.data.layouts.class_folders import tidy
from birt_engine.data.layouts.listing import Folder
from birt_engine.data.layouts.table import Survey, counted, readable, some


def escaped(name: str) -> str:
    """A pattern that matches just this name."""
    return re.sub(r"[\[\]*?!#\\]", r"\\\g<0>", name)


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Here `#` starts no comment, and `./` means the top, as a shell would complete it."""
    from pathspec import GitIgnoreSpec

    lines = [re.sub(r"^\./", "/", re.sub(r"^#", r"\\#", tidy(line))) for line in patterns]
    return GitIgnoreSpec.from_lines(lines).match_file


def path_of(file: str, folder: Folder) -> str:
    """As patterns see it. With no file, it is the folder's own path, which ends in a slash."""
    return tidy("/".join([*folder.parts, readable(os.path.basename(file))]))


def exclude(folders: Sequence[Folder], patterns: Sequence[str], survey: Survey) -> list[Folder]:
    """The folders without what the patterns match, which goes to `survey.excluded`."""
    try:
        is_excluded = matcher(patterns)
    except (ValueError, re.error) as error:
        survey.faults.append(f"data.exclude has a pattern that cannot be read: {error}")
        return list(folders)
    kept, paths = [], []
    for folder in folders:
        files = {file: path_of(file, folder) for file in folder.images + folder.others}
        paths += [path_of("", folder), *files.values()]
        gone = {file for file, path in files.items() if is_excluded(path)}
        images = [file for file in folder.images if file not in gone]
        others = [file for file in folder.others if file not in gone]
        survey.excluded += sorted(gone)
        is_emptied = not images and bool(folder.images or is_excluded(path_of("", folder)))
        if not (is_emptied and folder.is_leaf and folder.parts):  # or it would be an empty class
            kept.append(folder._replace(images=images, others=others))
    if idle := [p for p in patterns if p[0] != "!" and not any(map(matcher([p]), paths))]:
        survey.warnings.append(f"In data.exclude, nothing matches {some(idle)}.")
    if survey.excluded:
        survey.skipped += survey.excluded
        count, examples = counted(len(survey.excluded), "file"), survey.some_files(survey.excluded)
        survey.notes.append(f"data.exclude leaves out {count}: {examples}.")
    return kept
