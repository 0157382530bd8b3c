"""Hatchling's build hook, which puts the `clutch` command and the driver in the wheel.

They are installed as PREFIX/bin/clutch and PREFIX/lib/libclutch.so, where the command finds the
driver. PREBUILT_DIRECTORY may name a directory that already contains both files.
"""

import os
import platform
import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def build_release(root: Path) -> Path:
    """Returns the directory that contains both files."""
    if not shutil.which("cargo"):
        raise SystemExit("error: cargo is missing; install Rust from https://rustup.rs")
    target = root / os.environ.get("CARGO_TARGET_DIR", "target")
    command = ["cargo", "build", "--release", "--locked", "--target-dir", str(target)]
    packages = ["--package", "clutch-cl", "--package", "clutch-cli"]
    subprocess.run([*command, *packages], cwd=root, check=True)
    return target / "release"


def get_platform_tag() -> str:
    """Names this machine's glibc, so that pip rejects the wheel on a system with an older one."""
    library, version = platform.libc_ver()
    system = f"manylinux_{version.replace('.', '_')}" if library == "glibc" else "linux"
    return f"{system}_{platform.machine()}"


class BinariesHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        prebuilt = os.environ.get("PREBUILT_DIRECTORY")
        directory = Path(prebuilt).resolve() if prebuilt else build_release(Path(self.root))
        build_data["shared_scripts"][str(directory / "clutch")] = "clutch"
        build_data["shared_data"][str(directory / "libclutch.so")] = "lib/libclutch.so"
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{get_platform_tag()}"
