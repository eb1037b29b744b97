"""A measurement that fails becomes an entry of the results, so that the others go on."""

from collections.abc import Callable
from typing import Any


def figures_or_failure(work: Callable[..., dict[str, Any]], *arguments: object) -> dict[str, Any]:
    try:
        return work(*arguments)
    except Exception as error:
        return {"failure": str(error) or type(error).__name__}
