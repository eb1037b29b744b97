"""Installs an environment file's packages, and any others named, where micromamba is missing."""

import asyncio
import os
import sys
from pathlib import Path

import rattler
import yaml


async def install(folder: Path, file: Path, others: list[str]) -> None:
    environment = yaml.safe_load(file.read_text())
    records = await rattler.solve(
        environment["channels"],
        [*environment["dependencies"], *others],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, folder.absolute(), show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    # rattler's threads can crash Python while it shuts down, which would pass for a failed install.
    os._exit(0)
