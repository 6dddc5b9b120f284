"""For each line of input, times that many calls in a session. At the end of the input, it streams 1 GiB."""

import asyncio
import re
import sys
import time
from pathlib import Path

import tollrun

TRUE = ["/bin/sh", "-c", "true"]
GIBIBYTE = "head -c 1G /dev/zero"


def peak_kib() -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def blocking() -> None:
    with tollrun.Session() as shell:
        for line in sys.stdin:
            for _ in range(int(line)):
                began = time.perf_counter()
                assert not shell.run(TRUE).failed
                print(time.perf_counter() - began)
            sys.stdout.flush()
        before = peak_kib()
        print(sum(len(chunk.data) for chunk in shell.start(GIBIBYTE)), before, peak_kib())


async def with_asyncio() -> None:
    async with tollrun.AsyncSession() as shell:
        for line in sys.stdin:
            for _ in range(int(line)):
                began = time.perf_counter()
                assert not (await shell.run(TRUE)).failed
                print(time.perf_counter() - began)
            sys.stdout.flush()
        before = peak_kib()
        print(sum([len(chunk.data) async for chunk in await shell.start(GIBIBYTE)]), before, peak_kib())


if sys.argv[1:] == ["asyncio"]:
    asyncio.run(with_asyncio())
else:
    blocking()
