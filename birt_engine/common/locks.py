"""A lock that works on any file system, and is released when its holder is killed."""

import errno
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

LEASE_SECONDS = 30.0
# As from Lustre mounted without flock, NFS without its lock daemon, and Linux's own ENOTSUPP.
_NO_FLOCK = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, 524}


def lock_at(path: Path, *, thread_local: bool = True) -> BaseFileLock:
    """The system's own lock, or where there is none, a file that its holder keeps renewing.

    By default `acquire` waits only as long as it takes to tell a live holder from a dead one.
    """
    lock = FileLock(path, timeout=0, thread_local=thread_local, fallback_to_soft=False)
    try:
        with lock:
            pass
    except Timeout:
        pass
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        lease = path.with_name(f"{path.name}.lease")
        return SoftFileLease(
            lease,
            lease_duration=LEASE_SECONDS,
            timeout=1.2 * LEASE_SECONDS,
            thread_local=thread_local,
        )
    return lock
