import asyncio
import inspect

import pytest
from conftest import eventually

import tollrun


@pytest.mark.parametrize("name", ["Client", "Session", "Run"])
def test_both_forms_have_the_same_methods_and_parameters(name):
    def methods(kind):
        public = [it for it in inspect.getmembers(kind, inspect.isfunction) if not it[0].startswith("_")]
        return {name: inspect.signature(method).parameters for name, method in public}

    assert methods(getattr(tollrun, name)) == methods(getattr(tollrun, "Async" + name))


async def test_a_session_runs_reads_and_undoes(workspace):
    assert (await tollrun.arun(["echo", "one"])).tail == "one\n"
    async with tollrun.AsyncSession() as shell:
        await shell.run("export A=1")
        done = await shell.run("echo $A | tee made")
        assert await shell.read(done.id) == b"1\n"
        assert (await shell.query(done.id, tail=1)).text == "1\n"
        assert "made" in await shell.narrate(done.id)
        assert await shell.changes(done.id) == [tollrun.Change("made", "created")]
        assert b"+1\n" in await shell.diff(done.id)
        assert await shell.wait(done.id) == await shell.show(done.id) == (await shell.runs())[0] == done
        await shell.undo(done.id)
    assert list(workspace.iterdir()) == []


async def test_tasks_share_a_session_while_a_command_waits():
    async with tollrun.AsyncSession() as shell, await shell.start("cat", open_stdin=True) as cat:
        done = await asyncio.gather(*(shell.run(f"echo {number}") for number in range(10)))
        assert [it.tail for it in done] == [f"{number}\n" for number in range(10)]
        await cat.send("last\n", eof=True)
        assert [chunk.data async for chunk in cat] == [b"last\n"]
        assert not (await cat.wait()).failed


@pytest.mark.parametrize("how", ["arun", "run", "wait"])
async def test_a_cancelled_task_ends_once_its_command_has_stopped(how, sleeper):
    async with tollrun.AsyncClient() as client:
        if how == "wait":
            work = (await client.start(sleeper.command, id="it")).wait()
        else:
            work = (tollrun.arun if how == "arun" else client.run)(sleeper.command, id="it")
        task = asyncio.create_task(work)
        await asyncio.to_thread(eventually, sleeper.runs)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert not sleeper.runs()
        assert (await client.show("it")).outcome == "cancelled"


async def test_the_approver_may_be_a_coroutine_function():
    async def only_a(question):
        await asyncio.sleep(0)
        return question.command.argv == ["touch", "a"]

    async with tollrun.AsyncClient(policy={"commands": {"ask": ["touch"]}}, approve=only_a) as client:
        assert [(await client.run(["touch", name])).outcome for name in "ab"] == ["exited", "denied"]


async def test_a_wrong_workspace_is_raised_by_the_first_use():
    with pytest.raises(tollrun.ArgumentError, match=r"^workspace: "):
        await tollrun.AsyncSession(workspace="missing").run("true")


def test_event_loops_can_follow_each_other():
    shell = tollrun.AsyncSession()
    asyncio.run(shell.run("export A=1"))
    assert asyncio.run(shell.run("echo $A")).tail == "1\n"
    asyncio.run(shell.close())
