"""Verifies that a program ran on the intended side: on Clutch, or on the bare vendor."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import Config, ensure

LINKER_LOG = "linker-log"


def list_loaded_libraries(config: Config) -> set[Path]:
    """The libraries of this process, and of the child processes that wrote a linker log."""
    paths = re.findall(r" (/.*)$", Path("/proc/self/maps").read_text(), re.MULTILINE)
    for log in Path(config.directory).glob(f"{LINKER_LOG}.*"):
        paths += re.findall(r"calling init: (/.*)$", log.read_text(), re.MULTILINE)
    return {Path(path).resolve() for path in set(paths)}


@contextmanager
def verify_side(config: Config) -> Iterator[None]:
    """Verifies that Clutch is loaded by the end of the block if and only if it is expected.

    A program with an ICD loader of its own could ignore the variables that select the side.
    """
    variables = {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(config.get_path(LINKER_LOG))}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
    libraries = list_loaded_libraries(config)
    if config.is_clutch:
        driver = Path(os.environ["OCL_ICD_FILENAMES"]).resolve()
        ensure(driver in libraries, f"{config.program} did not load {driver}")
    else:
        drivers = [str(path) for path in libraries if path.name.startswith("libclutch")]
        ensure(not drivers, f"{config.program} loaded {drivers} on the vendor's side")
