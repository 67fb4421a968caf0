"""Run knowtrace from this clone with nothing installed but Python.

    python3 run.py demo     any knowtrace command
    python3 run.py test     the tests; further arguments go to pytest

The first use makes an environment in .venv, and later ones reuse it.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(target):
    """Install `target`, unless that was done for this same pyproject.toml."""
    wanted = (ROOT / "pyproject.toml").read_bytes()
    stamp = ENVIRONMENT / f"installed{target}.stamp"
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing knowtrace into {ENVIRONMENT} (first run only)", file=sys.stderr)
    if not (PYTHON.exists() and any(PYTHON.parent.glob("pip*"))):
        venv.create(ENVIRONMENT, with_pip=True)
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", target]
    if subprocess.call(pip, cwd=ROOT, stdout=sys.stderr):
        sys.exit("The install failed; pip's message is above.")
    stamp.write_bytes(wanted)


def main(arguments):
    if sys.version_info < (3, 11):  # noqa: UP036 - this script meets whichever Python the user has.
        sys.exit("knowtrace needs Python 3.11 or later.")
    if arguments[:1] == ["test"]:
        install(".[dev]")
        return subprocess.call([PYTHON, "-m", "pytest", *arguments[1:]], cwd=ROOT)
    install(".[serve]" if arguments[:1] == ["serve"] else ".")
    return subprocess.call([PYTHON, "-m", "knowtrace", *arguments])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
