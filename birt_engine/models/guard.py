"""The guard: the reasons not to put a version in use."""

from birt_engine.runs.events import Compared


def objections(compared: Compared) -> list[str]:
    images, before, after = compared.earlier
    new = len(compared.new_classes)
    allowed = 0.05 + 0.15 * new / max(new + len(compared.shared), 1)
    if before - after < max(4, allowed * images):
        return []
    fall = f"from {before / images:.1%} to {after / images:.1%} on {images:,} images"
    hint = " An unsorted folder taught as one class often does that." if new else ""
    return [f"The earlier classes fell {fall}.{hint}"]
