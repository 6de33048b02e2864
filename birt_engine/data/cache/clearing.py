"""Clearing the caches, whole or of some images. A run fills them again when it needs to."""

from collections.abc import Collection

from birt_engine.data.cache.folders import Cache, cache_folders, delete_if_unused, list_caches

__all__ = ["clear_caches", "forget_images", "list_caches"]


def clear_caches(kinds: Collection[str] = ()) -> list[Cache]:
    """All kinds by default. Gives what was removed: a cache that a run is using is left."""
    wanted = (cache for cache in list_caches() if cache.kind in kinds or not kinds)
    return [cache for cache in wanted if delete_if_unused(cache.path)]


def forget_images(content_digests: Collection[bytes], pixel_digests: Collection[bytes]) -> None:
    """Erases these images from every cache. The other images' pixels and rows stay."""
    from birt_engine.data.cache import archives, row_cache  # NumPy is slow to import

    contents, digests = set(content_digests), set(pixel_digests)
    if not contents and not digests:
        return
    folders = cache_folders()
    # The decoded caches go last, as they link the two digests if a kill leaves this to do again.
    of_rows = [
        (kind, f) for wanted in ("encoded", "decoded") for kind, f in folders if kind == wanted
    ]
    # A file has other pixels at each size, and files that differ in their tags have the same.
    known = [(e.content, e.digest) for _, folder in of_rows for e in row_cache.entries_in(folder)]
    contents |= {content for content, digest in known if digest in digests}
    digests |= {digest for content, digest in known if content in contents}
    for kind, folder in folders:
        if kind == "archives":
            archives.erase(folder, contents)
    for kind, folder in of_rows:
        row_cache.erase(folder, kind, lambda e: e.content in contents or e.digest in digests)
