import os
import reprlib
from typing import TypeAlias

from ._errors import InvalidInputError

Path: TypeAlias = str | os.PathLike[str]


def encode_path(path: Path) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise InvalidInputError(f"{reprlib.repr(path)}: a file's name cannot hold a null character")
    return encoded
