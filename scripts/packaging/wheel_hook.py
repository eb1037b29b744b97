"""Hatchling's hook for the wheel: compiles Boxkiln, and hands over what `cmake --install` stages.

BOXKILN_BUILD_DIR names a finished build to pack instead. BOXKILN_ENV names the folder for the environment.
"""

import importlib.metadata
import os
import platform
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

import nanobind
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parents[2]
ENVIRONMENT = Path(os.environ.get("BOXKILN_ENV", ROOT / ".env")).absolute()
VIDEO_ENVIRONMENT = ENVIRONMENT.with_name(f"{ENVIRONMENT.name}-video")
# This interpreter comes first, because it has what make-environment needs where micromamba is missing.
HOST_PATH = [str(Path(sys.executable).parent), *os.get_exec_path()]


def run(*command: str | Path) -> None:
    path = os.pathsep.join([str(ENVIRONMENT / "bin"), *HOST_PATH])
    # As in the Makefile, so that the two share the compiler's cache.
    variables = {"PATH": path, "CCACHE_BASEDIR": str(ROOT), "CCACHE_NOHASHDIR": "1"}
    subprocess.run(command, cwd=ROOT, env={**os.environ, **variables}, check=True)


def make_environment(folder: Path, file: str, *others: str) -> None:
    variables = {**os.environ, "PATH": os.pathsep.join(HOST_PATH)}
    subprocess.run(
        [ROOT / "scripts/make-environment", folder, ROOT / file, *others], env=variables, check=True
    )


def python_with_headers() -> Path:
    """Debian and others package Python's headers apart. Those of any Python of the same version serve."""
    if Path(sysconfig.get_path("include"), "Python.h").exists():
        return Path(sys.executable)
    version = sysconfig.get_python_version()
    folder = ROOT / f".env-headers-{version}"
    make_environment(folder, "scripts/packaging/headers-environment.yml", f"python={version}")
    return folder / "bin/python"


def compile_boxkiln() -> Path:
    missing = subprocess.check_output(ROOT / "scripts/missing-packages", text=True).split()
    make_environment(ENVIRONMENT, "environment.yml", *missing)
    make_environment(VIDEO_ENVIRONMENT, "scripts/video-environment.yml")
    # Beside build/, not inside it: the same relative paths hit the same cache.
    build = ROOT / "build-wheel"
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "BOXKILN_ENV": ENVIRONMENT,
        "BOXKILN_VIDEO_ENV": VIDEO_ENVIRONMENT,
        "Python_EXECUTABLE": python_with_headers(),
        "nanobind_ROOT": nanobind.cmake_dir(),
    }
    run(
        "cmake",
        "--fresh",
        "-B",
        build,
        "-G",
        "Ninja",
        *(f"-D{name}={value}" for name, value in settings.items()),
    )
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0))
    run("ninja", "-C", build, f"-j{jobs}", "boxkiln_installed", "boxkiln_python")
    return build


def copy_nanobind_licenses(licenses: Path) -> None:
    distribution = importlib.metadata.distribution("nanobind")
    folder = licenses / f"nanobind-{distribution.version}"
    folder.mkdir()
    for file in distribution.files or []:
        if file.name == "LICENSE":
            (folder / file.name).write_text(file.read_text())
        elif file.name == "robin_map.h":
            # nanobind compiles this library in, and has its licence only as the header's first comment.
            (folder / "robin_map-LICENSE").write_text(file.read_text().split("*/")[0] + "*/\n")


def tag_of(extension: Path) -> str:
    found = re.search(r"cpython-(\d+)(\w*)-", extension.name)
    python = f"cp{found[1]}-cp{found[1]}{found[2]}" if found else "cp312-abi3"
    return f"{python}-manylinux_{platform.libc_ver()[1].replace('.', '_')}_{platform.machine()}"


class WheelHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            sys.exit("Boxkiln has no editable install: run `make`, and put build/python in PYTHONPATH")
        if sys.platform != "linux":
            sys.exit("Boxkiln runs only on Linux")
        build = os.environ.get("BOXKILN_BUILD_DIR") or compile_boxkiln()
        self.stage = tempfile.TemporaryDirectory()
        stage = Path(self.stage.name)
        run("cmake", "--install", build, "--component", "wheel", "--prefix", stage)
        package = stage / "boxkiln"
        if not package.exists():
            sys.exit(f"{build} was built without the Python package")
        copy_nanobind_licenses(package / "share/boxkiln/licenses")
        build_data["force_include"][str(package)] = "boxkiln"
        build_data["shared_data"][str(stage / "data/share")] = "share"
        build_data.update(pure_python=False, tag=tag_of(next(package.glob("_core*.so"))))

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.stage.cleanup()
