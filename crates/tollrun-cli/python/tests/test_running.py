import math
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
from conftest import command_lines

import tollrun

ASK = {"commands": {"ask": ["touch"]}}


def test_text_is_for_a_shell_and_a_list_is_not():
    assert tollrun.run("echo $((1 + 1))").tail == "2\n"
    assert tollrun.run(["echo", "$((1 + 1))", Path("é")]).tail == "$((1 + 1)) é\n"


def test_a_failure_a_denial_and_a_timeout_are_results(tmp_path):
    done = tollrun.run("touch ../outside")
    assert (done.outcome, done.exit_code, done.failed, done.sandbox) == ("exited", 1, True, "full")
    assert [(it.operation, it.target) for it in done.denials] == [("write", str(tmp_path / "outside"))]
    refused = tollrun.run("rm x", policy={"commands": {"deny": ["rm"]}})
    assert (refused.outcome, refused.denied, refused.spawned) == ("denied", True, False)
    assert tollrun.run("sleep 60", timeout=timedelta(milliseconds=50)).timed_out
    assert tollrun.run("true", timeout=math.inf).spawned


def test_unknown_keys_and_outcomes_pass():
    later = {**tollrun.run("true").json, "outcome": "paused", "novel": 1}
    done = tollrun.Completion.from_json(later)
    assert (done.outcome, done.json["novel"]) == ("paused", 1)


def test_an_id_runs_once():
    first, second = (tollrun.run("echo $RANDOM$RANDOM", id="once") for _ in range(2))
    assert (first.replayed, second.replayed, second.tail) == (False, True, first.tail)


def test_a_session_keeps_its_directory_and_variables_and_a_client_does_not(shell):
    shell.run("mkdir web && cd web && export A=1")
    assert shell.run("echo ${PWD##*/} $A").tail == "web 1\n"
    shell.end()
    assert shell.run("echo ${PWD##*/} $A").tail == "workspace\n"
    with tollrun.Client() as client:
        client.run("export A=1; touch /tmp/left")
        assert client.run("echo $A; ls /tmp/left").tail.startswith("\nls: ")


def test_a_named_session_is_the_command_lines_too():
    with tollrun.Session("dev") as shell:
        shell.run("export A=kept")
    words = [sys.executable, "-m", "tollrun", "run", "--session", "dev", "-c", "echo $A"]
    try:
        assert subprocess.run(words, capture_output=True).stdout == b"kept\n"
    finally:
        with tollrun.Session("dev") as shell:
            shell.end()


def test_a_policy_file_is_read_for_each_run(tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text("")
    with tollrun.Client(policy=policy) as client:
        assert not client.run("true").failed
        policy.write_text("commands.deny = ['true']")
        assert client.run("true").denied
        policy.unlink()
        assert "policy.toml" in client.run("echo").reason


def test_the_users_own_policy_is_the_default(tmp_path):
    policy = tmp_path / "home/.config/tollrun/policy.toml"
    policy.parent.mkdir(parents=True)
    with tollrun.Client() as opened_before:
        policy.write_text("commands.deny = ['true']")
        assert tollrun.run("true").denied and opened_before.run("true").denied
        policy.unlink()
        assert opened_before.run("true").denied


def test_a_secret_is_in_no_command_line_and_no_output(shell):
    secret = f"made-up-{os.getpid()}-value"
    with shell.start("echo $TOKEN; read -r", secrets={"TOKEN": secret}, open_stdin=True) as run:
        run.wait_for(input=True)
        assert not any(secret.encode() in word for words in command_lines() for word in words)
        run.send("\n")
        assert "TOKEN" in run.wait().tail
    assert secret.encode() not in shell.read(run.id)


def test_input_and_output_keep_every_byte(shell):
    data = bytes(range(256)) * 20_000
    assert shell.read(shell.run(["cat"], stdin=data).id) == data


def test_output_comes_while_the_command_runs_with_its_streams_apart(shell):
    run = shell.start("echo out; read -r; echo err >&2", open_stdin=True)
    chunks = iter(run)
    assert next(chunks) == tollrun.Chunk("stdout", b"out\n")
    run.send("\n")
    assert list(chunks) == [tollrun.Chunk("stderr", b"err\n")]
    assert shell.read(run.id, "stderr") == b"err\n"


def test_a_reader_that_stalls_or_leaves_holds_nothing_else_up(shell):
    done = shell.run("head -c 20M /dev/zero")
    chunks = shell.stream(done.id)
    next(chunks)
    assert shell.run("echo free").tail == "free\n"
    chunks.close()
    assert len(shell.read(done.id)) == 20 << 20


def test_a_terminal_can_be_typed_into_and_looked_at(shell):
    with shell.start("read -p 'Name: ' name; echo hello, $name; sleep 60", tty="40x10") as run:
        assert run.wait_for(input=True)
        assert shell.show(run.id).waiting_for_input
        run.send("Ada", keys=["enter"])
        assert run.wait_for("hello")
        assert shell.screen(run.id).startswith("Name: Ada\nhello, Ada")
    assert run.wait().outcome == "cancelled"


def test_a_wait_that_times_out_leaves_the_run_alone(shell, sleeper):
    run = shell.start(sleeper.command)
    with pytest.raises(TimeoutError):
        run.wait(timeout=0.05)
    assert [it.id for it in shell.runs(running=True)] == [run.id]
    shell.kill(run.id, "HUP")
    assert run.wait().outcome == "killed"
    assert not run.wait_for("never")


def test_queries(shell):
    id = shell.run("seq 1000").id
    assert shell.query(id, head=2) == tollrun.Excerpt("1\n2\n", False)
    assert shell.query(id, lines=(3, 4)).text == "3\n4\n"
    assert shell.query(id, grep="^50$", context=1).text == "49-49\n50:50\n51-51\n"
    assert shell.query(id, budget=300).truncated
    assert shell.narrate(id, budget=1000).endswith("1000\n")
    with pytest.raises(tollrun.ArgumentError, match="budget: give at least 200"):
        shell.query(id, budget=50)
    with pytest.raises(tollrun.NotFoundError):
        shell.show("never-ran")


def test_changes_are_listed_and_undone(shell, workspace):
    (workspace / "notes").write_text("old\n")
    done = shell.run(r"echo new >notes; touch $'\xff'")
    assert (done.changes.created, done.changes.modified, done.changes.tracked) == (1, 1, True)
    assert shell.changes(done.id) == [tollrun.Change("notes", "modified"), tollrun.Change("\udcff", "created")]
    assert b"-old\n+new\n" in shell.diff(done.id)
    assert not shell.undo(done.id).failed
    assert [(it.name, it.read_text()) for it in workspace.iterdir()] == [("notes", "old\n")]


def test_only_true_approves():
    questions = []
    assert not tollrun.run("touch a", policy=ASK, approve=lambda it: questions.append(it) is None).failed
    assert [(it.command.shell, it.host) for it in questions] == [("touch a", None)]
    for approve in None, lambda _: False, lambda _: "no", lambda _: None:
        assert tollrun.run("touch b", policy=ASK, approve=approve).denied


def test_an_approver_that_raises_refuses_and_is_logged(caplog):
    assert "ZeroDivisionError" in tollrun.run("touch a", policy=ASK, approve=lambda _: 1 / 0).reason
    assert "division by zero" in caplog.text


def test_a_jobs_open_question_is_refused_when_its_command_ends(workspace):
    def never_answer(question):
        (workspace / "asked").write_text(question.host)
        over.wait()

    over = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as server:
        curl = f"curl -sf --noproxy '' http://localhost:{server.getsockname()[1]}/"
        with tollrun.Session(policy={"network": {"unlisted": "ask"}}, approve=never_answer) as shell:
            job = shell.run(f"{curl} & until [ -s asked ]; do sleep 0.01; done", timeout=10)
            assert shell.wait(job.background, timeout=60).failed
    over.set()


def test_threads_share_a_session(shell):
    with ThreadPoolExecutor(8) as pool:
        tails = list(pool.map(lambda number: shell.run(f"echo {number}").tail, range(40)))
    assert tails == [f"{number}\n" for number in range(40)]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("timeout", 0),
        ("timeout", -1),
        ("timeout", "soon"),
        ("timeout", math.nan),
        ("timeout", True),
        ("timout", 1),
        ("openStdin", True),
        ("open_stdin", "yes"),
        ("env", {"A": 1}),
        ("env", ["A=1"]),
        ("env", {None: "x"}),
        ("env", {"A": "\udcff"}),
        ("env", {"A": "x" * (9 << 20)}),
        ("secrets", {"A": b"hunter2"}),
        ("secrets", "hunter2"),
        ("stdin", 5),
        ("tail", -1),
        ("id", ""),
        ("tty", "wide"),
        ("cwd", object()),
        ("workspace", "missing"),
        ("sandbox", "strong"),
        ("policy", {"netwrok": {}}),
        ("policy", "missing.toml"),
        ("approve", True),
        ("state_dir", 5),
        ("command", []),
        ("command", b"touch ran"),
    ],
    ids=lambda it: ascii(it)[:20],
)
def test_a_wrong_argument_names_itself_and_nothing_runs(name, value, workspace):
    with pytest.raises(tollrun.ArgumentError) as raised:
        tollrun.run(**{"command": "touch ran", name: value})
    assert str(raised.value).startswith(f"{name}: ")
    assert "hunter2" not in str(raised.value)
    assert not (workspace / "ran").exists()
