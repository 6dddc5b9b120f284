"""Puts a static binary into the wheel. `cargo xtask dist` says which."""

import os
import platform
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class AddTheBinary(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        binary, processor = os.environ.get("TOLLRUN_WHEEL_BINARY"), os.environ.get("TOLLRUN_WHEEL_PROCESSOR")
        # An installer comes here only if no wheel fits its machine.
        if not binary or not processor:
            raise SystemExit(
                f"tollrun installs only from its wheels, which are for Linux on x86-64 and arm64. This is "
                f"{platform.system()} on {platform.machine()}. If that is one of them, let your installer use wheels. "
                "If not, use tollrun in a Linux container or virtual machine."
            )
        # The binary needs no C library, so one wheel serves both glibc and musl.
        platforms = [f"{kind}_{processor}" for kind in ("manylinux2014", "manylinux_2_17", "musllinux_1_1")]
        build_data["tag"] = "py3-none-" + ".".join(platforms)
        build_data["pure_python"] = False
        build_data["shared_scripts"] = {binary: "tollrun"}
