import asyncio
import os
import sys

import deepagents
import pytest
from conftest import eventually, use_a_scratch_user
from deepagents import create_deep_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_tests.integration_tests import SandboxIntegrationTests

import tollrun
from tollrun.deepagents import TollrunSandbox

# The suite describes deepagents 0.6. In 0.7 the base class overwrites files, and its `glob` gives absolute paths and
# no directories, whatever the sandbox. `cargo test --test packages` runs this file with both releases.
OUTDATED_SINCE_0_7 = {
    "test_glob",
    "test_glob_basic_pattern",
    "test_glob_hidden_files_explicitly",
    "test_glob_with_character_class",
    "test_glob_with_directories",
    "test_glob_with_question_mark",
    "test_write_existing_file_fails",
}


@pytest.fixture(autouse=True)
def expect_outdated_tests_to_fail(request):
    if request.node.name in OUTDATED_SINCE_0_7 and not deepagents.__version__.startswith("0.6."):
        request.applymarker(pytest.mark.xfail(reason="deepagents has changed this", raises=AssertionError, strict=True))


class TestTheFrameworksOwnSuite(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, tmp_path_factory):
        with pytest.MonkeyPatch.context() as monkeypatch:
            use_a_scratch_user(tmp_path_factory.mktemp("suite"), monkeypatch)
            # The suite calls `python`, which not every system has under that name.
            monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
            with tollrun.Session() as session:
                yield TollrunSandbox(session)


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def test_an_agent_works_in_the_session_and_sees_a_denial(shell, workspace):
    calls = [
        ("execute", {"command": "export A=kept"}),
        ("write_file", {"file_path": f"{workspace}/sub/it's.txt", "content": "written"}),
        ("execute", {"command": "echo $A; cat sub/*"}),
        ("execute", {"command": "touch ../outside"}),
    ]
    steps = [AIMessage("", tool_calls=[{"name": it[0], "args": it[1], "id": str(n)}]) for n, it in enumerate(calls)]
    agent = create_deep_agent(ScriptedModel(messages=iter([*steps, AIMessage("done")])), backend=TollrunSandbox(shell))
    messages = agent.invoke({"messages": [("user", "go")]})["messages"]
    *_, kept, denied = [it.text for it in messages if isinstance(it, ToolMessage)]
    assert kept.startswith("kept\nwritten")
    assert "filesystem.allow_write" in denied


def test_file_transfers_obey_the_policy(tmp_path, workspace):
    (key := tmp_path / "home/.ssh/key").parent.mkdir()
    key.write_text("secret")
    (workspace / "link").symlink_to(key)
    (workspace / "out").symlink_to(tmp_path)
    with tollrun.Session() as session:
        sandbox = TollrunSandbox(session)
        downloads = sandbox.download_files([str(key), f"{workspace}/link", "/dev/zero"])
        assert [(it.content, it.error) for it in downloads] == [
            (None, "permission_denied"),
            (None, "permission_denied"),
            (None, "invalid_path"),
        ]
        outside = [f"{tmp_path}/a", f"{workspace}/out/b", f"{workspace}/link", f"{workspace}/.mcp.json"]
        assert {it.error for it in sandbox.upload_files([(path, b"x") for path in outside])} == {"permission_denied"}
        assert sandbox.read(str(key)).error
    assert key.read_text() == "secret"
    assert not any(os.path.exists(path) for path in outside if not path.endswith("link"))


def test_a_timeout_and_long_output_are_told(shell):
    response = TollrunSandbox(shell).execute("head -c 5M /dev/zero; sleep 60", timeout=1)
    assert (response.exit_code, response.truncated) == (124, True)
    assert "tollrun: timeout" in response.output[4 << 20 :]


async def test_cancelling_the_task_stops_the_command(shell, sleeper):
    task = asyncio.create_task(TollrunSandbox(shell).aexecute(sleeper.command))
    await asyncio.to_thread(eventually, sleeper.runs)
    task.cancel()
    await asyncio.wait([task])
    assert not sleeper.runs()


def test_a_glob_without_a_path_searches_the_workspace(shell, workspace):
    (workspace / "only.txt").touch()
    assert [os.path.basename(it["path"]) for it in TollrunSandbox(shell).glob("*.txt").matches] == ["only.txt"]


def test_an_asyncio_session_is_refused_by_name():
    with pytest.raises(tollrun.ArgumentError, match="session: "):
        TollrunSandbox(tollrun.AsyncSession())
