"""Runs the manual's Python as it is written. The examples with frameworks need a model, and have tests of their own."""

import json
import re
import socket
from pathlib import Path

import tollrun

ROOT = Path(__file__).resolve().parents[4]


def example(page, words):
    """The one block of the page that has these words."""
    blocks = re.findall(r"^```python\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    (block,) = [block for block in blocks if words in block]
    return block


def run(source, **names):
    exec(source, {"tollrun": tollrun, **names})


def write_program(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def test_the_readme(capsys):
    run(example("README.md", "Session"))
    assert capsys.readouterr().out.startswith("exited 0 git version")


def test_running_a_command(workspace, capsys):
    (workspace / "Makefile").write_text("test:\n\t@echo one failure; false\n")
    run(example("docs/python-and-node.md", "make test"))
    assert capsys.readouterr().out.startswith("exited 2 one failure")


def test_keeping_a_shell(workspace, capsys):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (workspace / "web").mkdir()
    (workspace / "web/index.html").write_text("the front page")
    scripts = {"dev": f"python3 -m http.server --bind 127.0.0.1 {port}"}
    (workspace / "web/package.json").write_text(json.dumps({"scripts": scripts}))
    (workspace / "web/.npmrc").write_text("update-notifier=false\n")
    run(example("docs/python-and-node.md", "npm run dev").replace("3000", str(port)))
    assert "the front page" in capsys.readouterr().out


def test_following_a_command(shell, capsys):
    shell.run("cargo() { echo compiling; }")
    run(example("docs/python-and-node.md", "shell.start"), shell=shell)
    printed = capsys.readouterr().out
    assert "\n42\n" in printed
    assert "b'compiling\\n'" in printed


def test_reading_output_and_undoing(shell, workspace, capsys):
    write_program(workspace / "migrate", "echo an error; touch made")
    run(example("docs/python-and-node.md", "./migrate"), shell=shell)
    assert capsys.readouterr().out.startswith("1:an error\n")
    assert not (workspace / "made").exists()


def test_approval():
    asked = []
    run(example("docs/python-and-node.md", "def approve"), input=asked.append, token="a-long-secret")
    assert ["git push" in question for question in asked] == [True]
    with tollrun.Client() as client:
        assert "denied" in {record.outcome for record in client.runs()}


def test_a_step_that_is_retried(workspace):
    write_program(workspace / "charge", 'echo "$1" >>payments')
    shipped = []
    for _ in range(2):
        run(example("docs/retry.md", "./charge"), order="42", ship=shipped.append)
    assert (shipped, (workspace / "payments").read_text()) == (["42", "42"], "42\n")
