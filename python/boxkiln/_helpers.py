import logging
import os
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from . import _core
from ._errors import InvalidInputError, SystemFaultError
from ._paths import Path, encode_path

_T = TypeVar("_T")


def find_data_file(name: Path, folders: Path | Sequence[Path] = (), subfolder: Path = "") -> str:
    """The first file of this name in /usr/src/tensorrt/data and then in each folder.

    A folder that has `subfolder` is searched there instead. A miss raises, listing every path tried.
    """
    places = [folders] if isinstance(folders, str | os.PathLike) else folders
    encoded = [encode_path(folder) for folder in places]
    return os.fsdecode(_core.find_data_file(encode_path(name), encoded, encode_path(subfolder)))


def load_plugin(library: Path) -> None:
    """Loads a library of your own operators, for the rest of the process."""
    _core.load_plugin(encode_path(library))


def retry(action: Callable[[], _T], *, tries: int = 3, pause: float = 0.25) -> _T:
    """Calls `action` again if it raises SystemFaultError, after pauses that double. Bad input stays bad."""
    if tries < 1:
        raise InvalidInputError(f"cannot make {tries} tries: give at least 1")
    for tried in range(1, tries):
        try:
            return action()
        except SystemFaultError as error:
            logging.getLogger("boxkiln").warning("%s; trying again (%d of %d)", error, tried + 1, tries)
        time.sleep(pause * 2 ** (tried - 1))
    return action()
