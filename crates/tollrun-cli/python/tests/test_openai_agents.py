from agents import Agent, RunConfig, Runner, ShellTool
from agents.testing import ScriptedModel, assistant_message
from openai.types.responses import ResponseFunctionShellToolCall

import tollrun
from tollrun.openai_agents import shell_executor


async def what_the_model_sees(*actions, kind=tollrun.AsyncSession, **options):
    """Has a model make one shell call for each action, and gives the output of each."""
    fixed = {"type": "shell_call", "status": "completed"}
    calls = [
        [ResponseFunctionShellToolCall(id=f"item{number}", call_id=f"call{number}", action=action, **fixed)]
        for number, action in enumerate(actions)
    ]
    model = ScriptedModel([*calls, [assistant_message("done")]])
    agent = Agent(name="coder", model=model, tools=[ShellTool(executor=shell_executor(kind(**options)))])
    await Runner.run(agent, "go", run_config=RunConfig(tracing_disabled=True))
    return [item["output"] for item in model.calls[-1].input if item.get("type") == "shell_call_output"]


async def test_commands_follow_on_and_keep_their_streams_and_codes():
    _, [second] = await what_the_model_sees(
        {"commands": ["export A=kept"]}, {"commands": ["echo $A; echo e >&2; exit 3"]}
    )
    assert second == {"stdout": "kept\n", "stderr": "e\n", "outcome": {"type": "exit", "exit_code": 3}}


async def test_the_model_hears_of_denials_even_after_long_output():
    action = {"commands": ["seq 100000; touch ../outside", "rm x"], "max_output_length": 3000}
    [[by_the_sandbox, by_the_gate]] = await what_the_model_sees(action, policy={"commands": {"deny": ["rm"]}})
    assert by_the_sandbox["stdout"].endswith("100000\n")
    assert "filesystem.allow_write" in by_the_sandbox["stderr"]
    assert by_the_gate["outcome"]["exit_code"] == 126
    assert "commands.deny" in by_the_gate["stderr"]


async def test_nothing_follows_a_timeout(workspace):
    [[only]] = await what_the_model_sees({"commands": ["sleep 60", "touch ran"], "timeout_ms": 100})
    assert only["outcome"] == {"type": "timeout"}
    assert not (workspace / "ran").exists()


async def test_output_that_fits_the_models_limit_is_whole():
    [[only]] = await what_the_model_sees({"commands": ["seq 600"], "max_output_length": 2292}, kind=tollrun.Session)
    assert only["stdout"].split() == [str(number) for number in range(1, 601)]
