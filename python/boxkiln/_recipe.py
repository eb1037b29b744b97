from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from . import _core
from ._options import RecipeChanges, convert
from ._paths import Path, encode_path

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Recipe:
    """What a detector needs around its network: resizing, normalisation, decoding, thresholds and labels."""

    def __init__(self, preset_or_file: Path) -> None:
        self._native = _core.Recipe.load(encode_path(preset_or_file))

    @classmethod
    def _of(cls, native: _core.Recipe) -> Recipe:
        recipe = cls.__new__(cls)
        recipe._native = native
        return recipe

    @classmethod
    def from_json(cls, text: str) -> Recipe:
        return cls._of(_core.Recipe.parse(text))

    @staticmethod
    def presets() -> list[str]:
        return _core.Recipe.presets()

    @property
    def name(self) -> str:
        return self._native.name

    def to_json(self) -> str:
        """Every field, in a form that refers to no file."""
        return self._native.to_json()

    def replace(self, **changes: Unpack[RecipeChanges]) -> Recipe:
        """A copy with another score, iou, agnostic, labels, mean, std or network_channels."""
        return self._of(self._native.changed(convert(changes, RecipeChanges.__optional_keys__)))

    def __reduce__(self) -> tuple[Callable[[str], Recipe], tuple[str]]:
        return self.from_json, (self.to_json(),)

    def __repr__(self) -> str:
        return f"<boxkiln.Recipe {self.name!r}>"
