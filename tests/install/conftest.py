import shutil

import pytest
from trials import BUILD, Machine, run, with_build_tools


@pytest.fixture
def machine(tmp_path):
    (tmp_path / "home").mkdir()
    return Machine(tmp_path / "home")


@pytest.fixture(scope="session")
def tree(tmp_path_factory):
    """What `cmake --install` makes, moved to another place."""
    folder = tmp_path_factory.mktemp("tree")
    installed = run("cmake", "--install", BUILD, "--prefix", folder / "first", env=with_build_tools())
    assert installed.stderr == ""
    yield (folder / "first").rename(folder / "moved [here]")
    shutil.rmtree(folder)
