"""Each test has a home, a workspace and a state directory of its own. `cargo test --test packages` runs them all."""

import os
import subprocess
import sys
import textwrap
import time
import uuid
from pathlib import Path

import pytest

import tollrun


def use_a_scratch_user(root, monkeypatch):
    for name in "home", "workspace":
        (root / name).mkdir()
    for name in list(os.environ):
        if name.startswith(("XDG_", "TOLLRUN_")) and name != "TOLLRUN_BINARY":
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(root / "home"))
    monkeypatch.setenv("TOLLRUN_STATE_DIR", str(root / "state"))
    monkeypatch.setenv("PYTHONPATH", str(Path(tollrun.__file__).parent.parent))
    monkeypatch.chdir(root / "workspace")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    use_a_scratch_user(tmp_path, monkeypatch)
    return tmp_path / "workspace"


@pytest.fixture
def shell():
    with tollrun.Session() as session:
        yield session


class Sleeper:
    """A command that sleeps, and that can be found from outside its sandbox."""

    def __init__(self):
        self.mark = f"600.{uuid.uuid4().int % 10**12}"
        self.command = f"sleep {self.mark}"

    def runs(self):
        return any(words == [b"sleep", self.mark.encode()] for words in command_lines())


@pytest.fixture
def sleeper():
    return Sleeper()


def command_lines():
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            yield path.read_bytes().split(b"\0")[:-1]
        except OSError:
            continue


def eventually(condition):
    give_up_at = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up_at
        time.sleep(0.01)


@pytest.fixture
def script():
    """Starts a Python program, in a process group of its own as a terminal's foreground job has."""
    started = []

    def start(text):
        words = [sys.executable, "-u", "-c", "import tollrun\n" + textwrap.dedent(text)]
        pipe = subprocess.PIPE
        started.append(subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=pipe, text=True, start_new_session=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
