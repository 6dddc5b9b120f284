"""Finds the tollrun program that came with this package."""

from __future__ import annotations

import os
import platform
import sysconfig
from pathlib import Path

from ._errors import TollrunError


def find() -> str:
    """`PATH` is not searched, since another release's program may be there, or one that a command has planted."""
    if chosen := os.environ.get("TOLLRUN_BINARY"):
        return chosen
    site_packages = Path(__file__).parent.parent
    # These are for `pip install --target`, for a layout of `PREFIX/lib/pythonX.Y/site-packages`, and for any other.
    for directory in site_packages / "bin", site_packages.parent.parent.parent / "bin", sysconfig.get_path("scripts"):
        if (binary := Path(directory, "tollrun")).is_file():
            return str(binary)
    raise TollrunError(
        f"the tollrun program is missing. Its wheels are for Linux on x86-64 and arm64, and this is "
        f"{platform.system()} on {platform.machine()}. Install one again, or set TOLLRUN_BINARY."
    )
