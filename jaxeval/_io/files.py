"""Writes files so that a failure or a kill never leaves half of one."""

import contextlib
import os
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yields a binary file that takes the place of `path` once the block has ended without an error."""
    target = Path(path).expanduser().resolve()
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file in it.")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def sole_writer(path: str | os.PathLike[str] | None, waits: bool = False) -> Iterator[None]:
    """Refuses to start while another process works towards `path`, or else `waits` for it."""
    if path is None:
        yield
        return
    import filelock  # Slow to import, and few programs need it.

    target = Path(path).expanduser().resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(target.with_name(f".{target.name}.lock"), blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        if not waits:
            raise BlockingIOError(
                f"Another process is working on {path}. Wait for it, or choose another file. If that process was "
                f"killed, delete {lock.lock_file}."
            ) from None
        print(f"jaxeval: waiting for another process that is working on {path}.", file=sys.stderr)
        lock.acquire(blocking=True)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # Windows keeps an open file.
            os.unlink(lock.lock_file)
        lock.release()
