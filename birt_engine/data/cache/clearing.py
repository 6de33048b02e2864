"""Clearing the caches, whole or of some images. A run fills them again when it needs to."""

from collections.abc import Collection
from pathlib import Path

from birt_engine.data.cache.folders import Cache, cache_folders, delete_if_unused, list_caches

__all__ = ["clear_caches", "forget_images", "list_caches"]


def clear_caches(kinds: Collection[str] = ()) -> list[Cache]:
    """All kinds by default. Gives what was removed: a cache that a run is using is left."""
    wanted = (cache for cache in list_caches() if cache.kind in kinds or not kinds)
    return [cache for cache in wanted if delete_if_unused(cache.path)]


def forget_images(content_digests: Collection[bytes], pixel_digests: Collection[bytes]) -> None:
    """Erases these images from every cache. The other images' pixels and rows stay."""
    from birt_engine.data.cache import row_files, unpacked_archives  # NumPy is slow to import

    contents, digests = set(content_digests), set(pixel_digests)
    if not contents and not digests:
        return
    caches: dict[str, list[Path]] = {"decoded": [], "encoded": [], "archives": []}
    for kind, folder in cache_folders():
        if kind in caches and "-" in folder.name:
            caches[kind].append(folder)
        elif kind in caches:  # version 0.1.0 did not record which files a cache came from
            delete_if_unused(folder)
    # A file has other pixels at each size, and files that differ in their tags have the same.
    decoded = [row_files.RowFiles(folder, row_files.DECODED) for folder in caches["decoded"]]
    encoded = [row_files.RowFiles(folder, row_files.ENCODED) for folder in caches["encoded"]]
    known = [
        pair
        for files in decoded + encoded
        for pair in files.read_index()[["content", "digest"]].tolist()
    ]
    contents |= {content for content, digest in known if digest in digests}
    digests |= {digest for content, digest in known if content in contents}
    for folder in caches["archives"]:
        unpacked_archives.erase(folder, contents)
    for files in encoded + decoded:
        files.erase(contents, digests)
