"""What becomes of runs when the program, a fork of it, or the binary ends."""

import gc
import os
import signal
import threading

import pytest
from conftest import Sleeper, eventually

import tollrun


def outcome_of(id):
    with tollrun.Client() as client:
        return client.wait(id, timeout=60).outcome


def test_a_finished_script_exits_and_leaves_nothing(script, sleeper):
    job = Sleeper()
    program = script(f"""
        shell = tollrun.Session()
        shell.run("{job.command} &")
        shell.start("{sleeper.command}", id="it")
        input()
    """)
    eventually(lambda: job.runs() and sleeper.runs())
    assert program.communicate("\n", timeout=60) == ("", "")
    assert not job.runs() and not sleeper.runs()
    assert outcome_of("it") == "cancelled"


@pytest.mark.parametrize("call", ["shell.run({!r}, id='it')", "shell.start({!r}, id='it').wait()"])
def test_ctrl_c_stops_the_command_and_the_session_goes_on(script, sleeper, call):
    program = script(f"""
        import signal
        # If the tests run in a shell's background, this has inherited an ignored SIGINT.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        shell = tollrun.Session()
        shell.run("export A=kept")
        try:
            {call.format(sleeper.command)}
        except KeyboardInterrupt:
            print(shell.show("it").outcome, shell.run("echo $A").tail, end="")
    """)
    eventually(sleeper.runs)
    os.killpg(program.pid, signal.SIGINT)
    assert program.communicate(timeout=60) == ("cancelled kept\n", "")


@pytest.mark.parametrize("kind", ["Client", "Session"])
def test_a_killed_script_leaves_only_what_it_detached(script, sleeper, workspace, kind):
    job = Sleeper()
    program = script(f"""
        shell = tollrun.{kind}()
        shell.start("until [ -e go ]; do sleep 0.01; done", id="detached").detach()
        shell.run("{job.command} &")
        shell.run("{sleeper.command}", id="attached")
    """)
    eventually(sleeper.runs)
    program.kill()
    # Its pipes end too, so whoever waits for those is not held up by the detached run.
    program.communicate(timeout=60)
    eventually(lambda: not job.runs() and not sleeper.runs())
    (workspace / "go").touch()
    assert (outcome_of("attached"), outcome_of("detached")) == ("cancelled", "exited")


def test_closing_does_not_wait_for_a_detached_run(workspace):
    with tollrun.Client() as client, client.start("until [ -e go ]; do sleep 0.01; done") as run:
        run.detach()
    with pytest.raises(tollrun.TollrunError, match="closed"):
        client.run("true")
    (workspace / "go").touch()
    assert run.wait().exit_code == 0


def test_a_detached_run_can_be_killed_after_its_client_is_closed(sleeper):
    with tollrun.Client() as client:
        run = client.start(sleeper.command)
        run.detach()
    run.kill()
    assert run.wait().outcome == "cancelled"


def test_a_program_that_cannot_start_a_thread_gets_an_error_and_exits(script):
    program = script("""
        import threading
        threading.stack_size(1 << 60)
        try:
            tollrun.run("true")
        except tollrun.TollrunError as error:
            print(error)
    """)
    assert program.communicate(timeout=60)[0].startswith("a client needs two threads")


def test_an_approver_that_never_answers_does_not_keep_a_program_alive(script):
    program = script("""
        import asyncio, threading
        asked = threading.Event()
        def approve(question):
            asked.set()
            threading.Event().wait()
        async def main():
            task = asyncio.create_task(tollrun.arun("touch a", policy={"commands": {"ask": ["touch"]}}, approve=approve))
            await asyncio.to_thread(asked.wait)
            task.cancel()
        asyncio.run(main())
    """)
    assert program.communicate(timeout=60) == ("", "")


def test_a_forked_childs_exit_leaves_the_parents_session_alone(script, sleeper):
    program = script(f"""
        import os, sys, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        with tollrun.Session() as shell, shell.start("{sleeper.command}") as run:
            shell.run("export A=kept")
            if os.fork() == 0:
                try:
                    shell.run("true")
                except tollrun.TollrunError as error:
                    print("forked" in str(error), tollrun.run("echo own").tail, end="")
                sys.exit()
            print(os.wait()[1], shell.show(run.id).outcome, shell.run("echo $A").tail, end="")
    """)
    assert program.communicate(timeout=60) == ("True own\n0 running kept\n", "")


def test_a_forked_child_does_not_keep_a_killed_parents_run_alive(script, sleeper):
    program = script(f"""
        import os, sys
        shell = tollrun.Session()
        if os.fork() == 0:
            sys.stdin.read()
            os._exit(0)
        shell.run("{sleeper.command}")
    """)
    eventually(sleeper.runs)
    program.kill()
    eventually(lambda: not sleeper.runs())
    program.stdin.close()


def test_a_client_that_is_dropped_ends_its_session(sleeper):
    shell = tollrun.Session()
    shell.run(f"{sleeper.command} &")
    eventually(sleeper.runs)
    del shell
    gc.collect()
    eventually(lambda: not sleeper.runs())


def test_a_binary_that_dies_is_an_error_for_each_call(shell, sleeper):
    def kill_it():
        eventually(sleeper.runs)
        os.kill(shell._connection._process.pid, signal.SIGKILL)

    chunks = iter(shell.start("echo a; sleep 600"))
    next(chunks)
    threading.Thread(target=kill_it).start()
    for call in lambda: shell.run(sleeper.command, id="it"), lambda: next(chunks), lambda: shell.run("true"):
        with pytest.raises(tollrun.TollrunError, match="has ended with status -9"):
            call()
    assert outcome_of("it") == "unknown"


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [("TOLLRUN_BINARY", "/dev/null/x", "cannot be started"), ("TOLLRUN_SYNC", "often", "TOLLRUN_SYNC")],
)
def test_a_binary_that_cannot_start_says_why(monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(tollrun.TollrunError, match=message):
        tollrun.run("true")
