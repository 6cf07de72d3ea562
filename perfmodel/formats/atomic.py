"""Writes a file so that it is either whole or untouched."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from perfmodel.core.errors import InputError

STAGING_PREFIX = ".unfinished-"


def check_writable(path: Path, suffix: str) -> None:
    """Refuse, before any long work, a place that cannot take the file or that holds a file of another kind."""
    try:
        if path.is_dir() or (path.exists() and path.suffix.lower() != suffix):
            raise InputError(f"{path} exists and is not a {suffix} file. Choose another name.")
        tempfile.TemporaryFile(dir=next(folder for folder in path.absolute().parents if folder.exists())).close()
    except OSError as error:
        raise _cannot_write(path, error) from None


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A temporary path that takes the place of `path` if no error ends the block."""
    with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=path.parent) as staging:
        yield Path(staging, path.name)
        Path(staging, path.name).replace(path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """As `staged`, making the folder first and wording any failure for the user."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with staged(path) as temporary:
            yield temporary
    except OSError as error:
        raise _cannot_write(path, error) from None


def _cannot_write(path: Path, error: OSError) -> InputError:
    return InputError(f"cannot write {path}: {error.strerror or error}. Choose another place.")
