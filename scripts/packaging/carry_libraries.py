"""Makes an installed tree independent of the environment that it was built in.

Copies the environment's libraries that the tree needs to lib/boxkiln, with their licences, and prints the
paths that it added. `cmake --install` runs it.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

CXX_RUNTIME = ["libstdc++.so.6", "libgcc_s.so.1"]
# A process must have only one of each, so these keep their names and yield to one that is already loaded.
SHARED_WITH_HOST = [*CXX_RUNTIME, "libgomp.so.1"]
# Packages that are compiled into Boxkiln, from headers or static libraries.
COMPILED_IN = ["cli11", "fmt", "libprotobuf", "nlohmann_json", "xxhash", "yaml"]


def private_name(library: str) -> str:
    return library if library in SHARED_WITH_HOST else library.replace(".so", "-boxkiln.so", 1)


def is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def unresolved(binary: Path) -> list[str]:
    """What it needs of the C++ runtime that the loader cannot find."""
    environment = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
    loaded = subprocess.run(["ldd", "-r", binary], env=environment, capture_output=True, text=True)
    pattern = r".*(?:(?:GLIBCXX|CXXABI|GCC)_[\d.]+|libstdc\+\+\S+ => not found).*"
    return re.findall(pattern, loaded.stdout + loaded.stderr)


class Tree:
    def __init__(self, root: Path, environment: Path) -> None:
        self.root = root
        self.environment = environment
        self.folder = root / "lib/boxkiln"
        self.carried: list[str] = []

    def patchelf(self, *arguments: str | Path) -> str:
        return subprocess.check_output([self.environment / "bin/patchelf", *arguments], text=True)

    def carry(self, library: str) -> None:
        if library in self.carried:
            return
        self.carried.append(library)
        copy = self.folder / private_name(library)
        self.folder.mkdir(parents=True, exist_ok=True)
        # A program that is running from the old file must keep it.
        copy.unlink(missing_ok=True)
        shutil.copyfile(self.environment / "lib" / library, copy)
        copy.chmod(0o755)
        self.patchelf("--set-soname", copy.name, copy)
        # See cmake/cxx_runtime.cmake.
        self.relink(copy, {"libstdc++.so.6": "libboxkiln_cxx.so"})

    def relink(self, binary: Path, replacements: dict[str, str]) -> None:
        for library in self.patchelf("--print-needed", binary).split():
            if library not in CXX_RUNTIME and (self.environment / "lib" / library).exists():
                self.carry(library)
                replacements[library] = private_name(library)
        self.patchelf(
            *(word for pair in replacements.items() for word in ("--replace-needed", *pair)), binary
        )
        folders = (os.path.relpath(folder, binary.parent) for folder in (self.root / "lib", self.folder))
        self.patchelf("--set-rpath", ":".join(f"$ORIGIN/{folder}" for folder in folders), binary)
        self.forget_environment(binary)

    def forget_environment(self, binary: Path) -> None:
        """Libraries read settings and plugins from where they were installed, which anyone may later own.

        The path of the environment is also the start of FFmpeg's.
        """
        path = os.fsencode(self.environment)
        nowhere = b"/dev/null".ljust(len(path), b"/")[: len(path)]
        contents = binary.read_bytes()
        if path in contents:
            binary.write_bytes(contents.replace(path, nowhere))

    def license_texts(self, package: str, files: list[str]) -> dict[str, Path]:
        kept = self.environment / "licenses" / package
        texts = {"-".join(path.relative_to(kept).parts): path for path in kept.rglob("*") if path.is_file()}
        texts.update(
            {Path(file).name: self.environment / file for file in files if "share/licenses/" in file}
        )
        if not texts:
            sys.exit(f"{kept} is missing: delete {self.environment}, and build again")
        return texts

    def copy_licenses(self) -> list[Path]:
        originals = ((self.environment / "lib" / library).resolve() for library in self.carried)
        files = {str(path.relative_to(self.environment)) for path in originals}
        copies: list[Path] = []
        for record in sorted((self.environment / "conda-meta").glob("*.json")):
            package = json.loads(record.read_text())
            if package["name"] not in COMPILED_IN and files.isdisjoint(package["files"]):
                continue
            texts = self.license_texts(record.stem, package["files"])
            folder = self.root / "share/boxkiln/licenses" / f"{package['name']}-{package['version']}"
            folder.mkdir(parents=True, exist_ok=True)
            copies += (shutil.copyfile(source, folder / name) for name, source in texts.items())
            copies.append(folder / "ORIGIN")
            copies[-1].write_text(f"conda-forge's {record.stem}, under {package['license']}\n")
        return copies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environment", type=Path, required=True)
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--loaded", nargs="*", default=[], help="libraries that are loaded at run time")
    parser.add_argument("installed", type=Path, nargs="+", help="Boxkiln's own files")
    options = parser.parse_args()

    tree = Tree(options.root.resolve(), options.environment)
    binaries = [path.resolve() for path in options.installed if is_binary(path)]
    for binary in binaries:
        tree.relink(binary, {})
    if unresolved(tree.root / "lib/libboxkiln_cpu.so") or unresolved(tree.root / "bin/boxkiln"):
        print("This system's libstdc++ is too old, so Boxkiln carries its own", file=sys.stderr)
        for library in CXX_RUNTIME:
            tree.carry(library)
    for library in options.loaded:
        tree.carry(library)
    for path in [*(tree.folder / private_name(library) for library in tree.carried), *tree.copy_licenses()]:
        print(path.relative_to(tree.root))


if __name__ == "__main__":
    main()
