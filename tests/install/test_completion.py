"""Types in real shells, presses Tab, and sees what the command is then given."""

import os
import pty
import re
import select
import subprocess

import pytest
from trials import ROOT, run

SHELLS = ROOT / ".env-shells/bin"
COMMANDS = {
    "bash": ["bash", "--norc", "-i"],
    "zsh": [SHELLS / "zsh", "-f", "-i"],
    "fish": [SHELLS / "fish", "--no-config", "-i"],
}
PRINTED = {
    "bash": "source <(boxkiln completion bash)",
    "zsh": "autoload compinit; compinit -u -D; source <(boxkiln completion zsh)",
    "fish": "boxkiln completion fish | source",
}
INSTALLED = {
    "bash": 'source "$SHARE/bash-completion/completions/boxkiln"',
    "zsh": 'fpath+=("$SHARE/zsh/site-functions"); autoload compinit; compinit -u -D',
    "fish": 'set fish_complete_path "$SHARE/fish/vendor_completions.d"',
}
CASES = {
    "dete\t": "detect",
    "build --prec\t": "build --precision",
    "build --precision t\t": "build --precision tf32",
    "build --precision=t\t": "build --precision=tf32",
    "detect --recipe nanod\t": "detect --recipe nanodet",
    "detect --recipe mine\t": "detect --recipe mine.json",
    "detect --labels wider\t": "detect --labels wider_face",
    "detect two\t": "detect two words.onnx",
    "build --ignore-plans two\t": "build --ignore-plans two words.onnx",
    "build --plugin=mine\t": "build --plugin=mine.json",
    "eval --images p\tx": "eval --images photos/x",
    "build --threads m\t": "build --threads m",
    "compat peo\t": "compat peoplenet",
    "compat uff --devi\t": "compat uff --device",
    "completion z\t": "completion zsh",
}
# It answers completion's questions, and otherwise shows its arguments.
WRAPPER = """#!/bin/sh
if [ "$2" = --words ] || { [ "$1" = completion ] && [ ! -e started ]; }; then exec "$PROGRAM" "$@"; fi
printf '<%s:%s>\\n' given "$*"
"""


def read_until(terminal, pattern):
    seen = ""
    while not (found := re.search(pattern, seen)):
        assert select.select([terminal], [], [], 30)[0], seen
        seen += os.read(terminal, 4096).decode(errors="replace")
    return found


@pytest.mark.parametrize("setup", [PRINTED, INSTALLED], ids=["printed", "installed"])
@pytest.mark.parametrize("shell", COMMANDS)
def test_tab_completes(shell, setup, tree, tmp_path):
    for name in ("bin", "photos"):
        (tmp_path / name).mkdir()
    for name in ("two words.onnx", "mine.json", "picture.jpg"):
        (tmp_path / name).touch()
    (tmp_path / "bin/boxkiln").write_text(WRAPPER)
    (tmp_path / "bin/boxkiln").chmod(0o755)
    variables = {
        "PATH": f"{tmp_path}/bin:/usr/bin:/bin",
        "HOME": str(tmp_path),
        "TERM": "dumb",
        "PROGRAM": str(tree / "bin/boxkiln"),
        "SHARE": str(tree / "share"),
    }
    terminal, other_end = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), other_end)
    command = ["setsid", "--ctty", *COMMANDS[shell]]
    with subprocess.Popen(command, cwd=tmp_path, env=variables, **streams) as process:
        try:
            os.write(terminal, f"{setup[shell]}; touch started; boxkiln ready\n".encode())
            read_until(terminal, "<given:ready>")
            for typed, wanted in CASES.items():
                os.write(terminal, f"boxkiln {typed}\n".encode())
                assert read_until(terminal, r"<given:(.*)>")[1] == wanted
        finally:
            process.kill()
            os.close(terminal)
            os.close(other_end)


def test_every_command_and_option_in_the_help_is_offered(tree):
    program = tree / "bin/boxkiln"

    def offered(*words):
        lines = run(program, "completion", "--words", *words).stdout.splitlines()
        return {line.split()[0] for line in lines[1:]}

    commands = set(
        re.findall(r"^  (\w+)  ", run(program, "--help").stdout.split("COMMANDS")[1], re.MULTILINE)
    )
    assert offered("") == commands > {"build", "doctor"}
    for command in commands - {"compat"}:
        starts = re.findall(
            r"^ {2,12}(-\S*(?: +--?\w\S*)*)", run(program, command, "--help").stdout, re.MULTILINE
        )
        assert offered(command, "-") == set(re.findall(r"--?\w[\w-]*", " ".join(starts)))


def test_an_unknown_shell_is_refused(tree):
    assert "use bash, zsh or fish" in run(tree / "bin/boxkiln", "completion", "csh", status=2).stderr
