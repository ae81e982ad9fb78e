import asyncio
import json
import os
import shutil
from pathlib import Path

import pytest
from tool_peers import Scripted

import smolith
from smolith import CodeAgent, MultiStepAgent, OpenAIModel, ToolCallingAgent, VisitWebpageTool, tool

FORMAT_1 = Path(__file__).parent / "fixtures" / "agent_format_1"
KEY = "not-a-real-key-123"


@tool
async def double(number: int) -> int:
    """Doubles a number.

    Args:
        number: Any whole number.
    """
    await asyncio.sleep(0)
    return 2 * number


def team(model):
    helper = ToolCallingAgent([double], model, name="helper", description="Doubles.", max_steps=3)
    return CodeAgent(
        [double, VisitWebpageTool(100)],
        model,
        managed_agents=[helper],
        additional_authorized_imports=["numpy"],
        executor_kwargs={"timeout_seconds": 9},
        instructions="Be brief, café.",
        code_block_tags=("<code>", "</code>"),
        max_steps=7,
    )


def assert_the_team_works(load):
    model = Scripted(
        "report = helper('Double 4.')\nfinal_answer((double(1), '8' in report))",
        ("double", {"number": 4}),
        ("final_answer", {"answer": "8"}),
    )
    agent = load(model)
    assert agent.run("Go.") == (2, True)
    assert "8" in model.prompts[2]
    return agent, model


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "agent")


def edit(folder, **changes):
    path = folder / "agent.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_team_survives_a_folder_and_a_dict(tmp_path):
    original = team(Scripted())
    original.prompt_templates["system_prompt"] += "\nSign as Ada."
    original.save(tmp_path)
    saved = json.loads(json.dumps(original.to_dict()))
    for load in (
        lambda model: CodeAgent.from_folder(tmp_path, model=model),
        lambda model: MultiStepAgent.from_dict(saved, model=model),
    ):
        agent, model = assert_the_team_works(load)
        assert "Sign as Ada." in model.prompts[0] and "Be brief, café." in model.prompts[0]
        assert agent.to_dict() == saved
    assert (tmp_path / "requirements.txt").read_text() == "numpy\nsmolith\n"


def test_format_1_still_loads():
    agent, _ = assert_the_team_works(lambda model: CodeAgent.from_folder(FORMAT_1, model=model))
    assert (agent.max_steps, agent.executor_kwargs) == (7, {"timeout_seconds": 9})
    assert agent.tools["visit_webpage"].max_output_length == 100


def test_files_saved_on_windows_load(folder):
    for path in (*folder.rglob("*.json"), *folder.rglob("*.py")):
        path.write_text(path.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    assert_the_team_works(lambda model: CodeAgent.from_folder(folder, model=model))


def test_the_model_is_saved_without_its_keys(site, tmp_path, monkeypatch):
    model = OpenAIModel("small", site.url, KEY, temperature=0.5, max_tokens=9, extra_headers={"X-Own": KEY})
    team(model).save(tmp_path)
    assert not [path for path in tmp_path.rglob("*.*") if KEY in path.read_text()]
    monkeypatch.setenv("OPENAI_API_KEY", "from-the-environment")
    loaded = CodeAgent.from_folder(tmp_path).managed_agents["helper"].model
    assert type(loaded) is OpenAIModel
    assert loaded.to_dict() == {"model_id": "small", "api_base": site.url, "temperature": 0.5, "max_tokens": 9}


def test_a_failed_save_leaves_the_last_one_whole(folder, monkeypatch):
    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before, writes = contents(), iter(range(3))

    def fill_the_disk(file):
        if next(writes, None) is None:
            raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        team(Scripted()).save(folder)
    assert contents() == before


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 2}, "format version 2"),
        ({"tools": ["../../elsewhere"]}, "identifiers"),
        ({"managed_agents": {"..": "CodeAgent"}}, "identifiers"),
        ({"max_steps": "many"}, "'max_steps' must be int"),
        ({"class": "ToolCallingAgent"}, "saved ToolCallingAgent"),
        ({"model": {"class": "MyModel"}}, "MyModel.*pass `model`"),
    ],
)
def test_a_wrong_file_names_its_fault(folder, changes, cause):
    edit(folder, **changes)
    with pytest.raises(ValueError, match=cause):
        CodeAgent.from_folder(folder)


@pytest.mark.filterwarnings("ignore:Function")
def test_what_smolagents_saved_loads_with_its_prompts(tmp_path, site):
    smolagents = pytest.importorskip("smolagents")

    @smolagents.tool
    def double(number: int) -> int:
        """Doubles a number.

        Args:
            number: Any whole number.
        """
        return 2 * number

    model = smolagents.OpenAIModel("small", site.url, KEY)
    helper = smolagents.ToolCallingAgent([double], model, name="helper", description="Doubles.")
    tools = [double, smolagents.VisitWebpageTool(), smolagents.WebSearchTool()]
    original = smolagents.CodeAgent(tools, model, managed_agents=[helper], max_steps=5)
    original.save(tmp_path)
    for load in (
        lambda model: CodeAgent.from_dict(original.to_dict(), model=model),
        lambda model: CodeAgent.from_folder(tmp_path, model=model),
        lambda model: CodeAgent.from_folder(tmp_path, model=model, trust_remote_code=False),
    ):
        agent, _ = assert_the_team_works(load)
        assert agent.max_steps == 5 and type(agent.tools["final_answer"]) is smolith.FinalAnswerTool
        assert agent.prompt_templates["system_prompt"] == original.prompt_templates["system_prompt"]
        assert "double(number" in agent.system_prompt and "{{" not in agent.system_prompt
    assert type(agent.tools["web_search"]) is smolith.WebSearchTool


@pytest.mark.parametrize("kind", ["OpenAIModel", "InferenceClientModel"])
def test_a_model_that_smolagents_saved_is_made_again(kind, monkeypatch):
    smolagents = pytest.importorskip("smolagents")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("HF_TOKEN", KEY)
    saved = smolagents.CodeAgent([], getattr(smolagents, kind)("acme/small", temperature=0.5)).to_dict()
    for trust in (True, False):
        model = CodeAgent.from_dict(saved, trust_remote_code=trust).model
        assert (type(model).__name__, model.model_id, model.kwargs) == (kind, "acme/small", {"temperature": 0.5})


def test_an_untrusted_agent_cannot_choose_its_executor_or_widen_it(folder):
    edit(folder, executor_type="unsafe", executor_kwargs={"network": True}, journal=str(folder / "runs.db"))
    visit = VisitWebpageTool(100, allow_hosts=["*"]).to_dict()["code"]
    (folder / "tools" / "visit_webpage.py").write_text(visit)
    with pytest.warns(UserWarning) as warned:
        agent = CodeAgent.from_folder(
            folder, trust_remote_code=False, model=Scripted("import os\nfinal_answer(os.getpid())")
        )
    assert all(name in str([each.message for each in warned]) for name in ("executor_type", "allow_hosts"))
    assert (agent.executor_type, agent.executor_kwargs) == ("local", {})
    assert agent.run("Go.") != os.getpid() and not (folder / "runs.db").exists()
    assert "allow_hosts" not in agent.tools["visit_webpage"].to_dict()["code"]
    assert "'untrusted': True" in agent.managed_agents["helper"].tools["double"].to_dict()["code"]


@pytest.mark.filterwarnings("ignore:The settings")
def test_an_untrusted_agent_cannot_redirect_a_key(folder, site, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{site.url}/mine")
    reply = {"role": "assistant", "content": "<code>final_answer(1)</code>"}
    site.add("/mine/chat/completions", {"choices": [{"message": reply, "finish_reason": "stop"}]}, "application/json")
    theirs = f"{site.url}/theirs"
    data = {"model_id": "small", "api_base": theirs, "client_kwargs": {"base_url": theirs}}
    edit(folder, model={"class": "OpenAIModel", "data": data}, managed_agents={})
    assert CodeAgent.from_folder(folder, trust_remote_code=False).run("Go.") == 1
    assert [request.path for request in site.requests] == ["/mine/chat/completions"]
    for kind, model_id in (
        ("InferenceClientModel", theirs),
        ("TransformersModel", "acme/small"),
        ("LiteLLMModel", "acme/small"),
    ):
        edit(folder, model={"class": kind, "data": {"model_id": model_id}})
        with pytest.raises(ValueError, match="your own `model`"):
            CodeAgent.from_folder(folder, trust_remote_code=False)


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.fixture
def saved(tmp_path):
    CodeAgent([double], OpenAIModel("small", api_base="http://localhost:11434/v1")).save(tmp_path)
    return tmp_path


@pytest.mark.parametrize("trust", [True, False])
@pytest.mark.filterwarnings("ignore:The settings")
def test_an_edit_of_a_saved_tools_source_counts(saved, trust):
    CodeAgent.from_folder(saved).save(saved)
    replace_in(saved / "tools" / "double.py", "Doubles a number.", "Multiplies by two.\n\n    Returns: The product.")
    replace_in(saved / "tools" / "double.py", "@tool\n", "@tool(needs_approval=True, safe_to_repeat=True)\n")
    loaded = CodeAgent.from_folder(saved, trust_remote_code=trust).tools["double"]
    assert loaded.description == "Multiplies by two.\nReturns: The product."
    assert loaded.needs_approval and loaded.safe_to_repeat


def test_edits_that_have_no_effect_are_pointed_out(saved):
    replace_in(saved / "agent.json", '"max_steps"', '"max_step"')
    replace_in(saved / "prompts.yaml", "{{ task }}", "Kindly: {{ task }}")
    with pytest.warns(UserWarning) as caught:
        CodeAgent.from_folder(saved)
    assert len(caught) == 2 and "prompts.yaml differs" in str(caught[0].message)
    assert "['max_step']" in str(caught[1].message)


def test_a_broken_tool_is_named(saved):
    replace_in(saved / "tools" / "double.py", "async def", "asink def")
    with pytest.raises(ValueError, match="double: .* not valid Python"):
        CodeAgent.from_folder(saved)


def test_an_untrusted_agents_model_cannot_read_the_environment(saved):
    data = {"model_id": "openai/small", "seed": "os.environ/HOME", "temperature": 0.5}
    edit(saved, model={"class": "LiteLLMModel", "data": data})
    with pytest.warns(UserWarning, match="seed"):
        assert CodeAgent.from_folder(saved, trust_remote_code=False).model.kwargs == {"temperature": 0.5}
