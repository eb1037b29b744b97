"""The `boxkiln` command. It stands outside the package, so as not to wait for NumPy to be imported."""

import os
import signal
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "boxkiln", "bin", "boxkiln")
    # The program asks python3 for the folders in which pip has put libraries.
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    # Python ignores this signal, which the program would inherit.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, [program, *sys.argv[1:]])
