"""Runs installed executables and loads installed C libraries."""

import ctypes
import re
import shlex
import signal
import subprocess
from pathlib import Path

from harness import UnsupportedError, ensure

PR_SET_PDEATHSIG = 1
MAX_QUOTED_CHARACTERS = 600
LIBC = ctypes.CDLL(None)


def set_parent_death_signal() -> None:
    """Kills the child with this process, which the benchmark kills on a timeout."""
    LIBC.prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def run_command(*arguments: object, directory: str | Path | None = None, stdin: str = "") -> str:
    """Runs a command, which must succeed, and returns its standard output and error."""
    command = [str(argument) for argument in arguments]
    try:
        result = subprocess.run(
            command,
            check=False,
            cwd=directory,
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            preexec_fn=set_parent_death_signal,
        )
    except FileNotFoundError as error:
        raise UnsupportedError(command[0]) from error
    ensure(
        result.returncode == 0,
        f"{shlex.join(command)} exited with status {result.returncode}: "
        + result.stdout[-MAX_QUOTED_CHARACTERS:].strip(),
    )
    return result.stdout


def find_in_output(pattern: str, output: str) -> str:
    """The first group of the first match of `pattern` in a program's output."""
    match = re.search(pattern, output, re.MULTILINE)
    if not match:
        raise RuntimeError(f"no match of {pattern!r} in {output[-MAX_QUOTED_CHARACTERS:]!r}")
    return match[1]


class Library:
    """A C library whose functions return 0 on success."""

    def __init__(self, name: str) -> None:
        try:
            self.handle = ctypes.CDLL(name)
        except OSError as error:
            raise UnsupportedError(name) from error

    def call(self, function_name: str, *arguments: object) -> None:
        status = getattr(self.handle, function_name)(*arguments)
        ensure(status == 0, f"{function_name} returned {status}")
