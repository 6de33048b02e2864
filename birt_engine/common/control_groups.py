"""Linux's control groups, by which containers and batch systems limit a process."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

OWN_GROUPS = Path("/proc/self/cgroup")
GROUPS = Path("/sys/fs/cgroup")


def own_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's groups and of those above them, whose limits hold for it too.

    In a container, some of them are not mounted.
    """
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []:
        _, controllers, group = line.split(":", 2)
        # Version 2 names no controllers, and has one tree for them all.
        for mount in {controller, ""} & set(controllers.split(",")):
            own = PurePosixPath(group.lstrip("/"))
            yield from (GROUPS / mount / folder for folder in (own, *own.parents))
