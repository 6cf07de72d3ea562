"""Keeps a second sweep or optimisation out of a folder that one is writing to."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from perfmodel.core.errors import InputError
from perfmodel.formats.documents import PathLike

LOCK = ".perfmodel.lock"


@contextmanager
def locked(folder: PathLike | None) -> Iterator[None]:
    """Make the folder and hold it, or refuse if another run does. Folders made here go again if they stay empty.

    The lock is the operating system's, so it ends with its process, and the file that a dead run left means nothing.
    """
    with ExitStack() as stack:
        if folder is not None:
            with reporting_errors(path := Path(folder)):
                _hold(path, stack)
        yield


def _hold(path: Path, stack: ExitStack) -> None:
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Give a folder for the results.")
    folder = path.absolute()
    stack.callback(_remove_if_empty, list(itertools.takewhile(lambda at: not at.exists(), (folder, *folder.parents))))
    folder.mkdir(parents=True, exist_ok=True)
    try:
        stack.enter_context(filelock.FileLock(folder / LOCK, timeout=0))
    except filelock.Timeout:
        raise InputError(
            f"{path} is in use by a sweep or an optimisation that is still running. "
            "Wait for it, stop it, or choose another folder."
        ) from None
    stack.callback(_remove_while_held, folder / LOCK)


def _remove_while_held(lock_file: Path) -> None:
    """A run that has just opened the file cannot win it, as filelock accepts no lock on a removed file."""
    with suppress(OSError):
        lock_file.unlink()


def _remove_if_empty(innermost_first: list[Path]) -> None:
    with suppress(OSError):
        for folder in innermost_first:
            folder.rmdir()


@contextmanager
def reporting_errors(folder: Path, remedy: str = "Choose another folder.") -> Iterator[None]:
    """Word a failure to write in `folder` for the user."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror or error}. {remedy}") from None
