"""The uses of smolagents that its guides and references show, each with only the import changed.

Those that need the Hub, an MCP server, Docker or a model's own package are in the tests of those parts.
"""

import importlib
import types

import pytest
from PIL import Image
from support.server import ChatServer, call, code

import smolith
from smolith import (
    CodeAgent,
    HfApiModel,
    InferenceClientModel,
    PythonInterpreterTool,
    Tool,
    ToolCallingAgent,
    WebSearchTool,
    tool,
)
from smolith.agents import PromptTemplates
from smolith.default_tools import VisitWebpageTool
from smolith.local_python_executor import LocalPythonExecutor
from smolith.models import ChatMessage, MessageRole
from smolith.monitoring import AgentLogger, Monitor, TokenUsage
from smolith.utils import AgentError, encode_image_base64, extract_code_from_text, parse_json_blob


@pytest.fixture
def server():
    with ChatServer() as server:
        yield server


@pytest.fixture
def model(server):
    return InferenceClientModel(base_url=server.url, token="none")


def test_a_decorated_tool_with_a_default(server, model):
    @tool
    def find_books(subject: str, most: int = 2) -> str:
        """Finds books in the catalogue.

        Args:
            subject: What they are about.
            most: How many to list.
        """
        return f"{most} books on {subject}"

    server.replies = [code("final_answer(find_books('tides'))")]
    assert CodeAgent(tools=[find_books], model=model).run("Find books on tides.") == "2 books on tides"


def test_a_tool_class_with_state(server, model):
    class Shelf(Tool):
        name = "search_shelf"
        description = "Returns passages that match."
        inputs = {
            "words": {"type": "string", "description": "What to look for"},
            "most": {"type": "integer", "description": "How many", "nullable": True},
        }
        output_type = "string"

        def __init__(self, index, **kwargs):
            super().__init__(**kwargs)
            self.index = index

        def forward(self, words: str, most: int = 1) -> str:
            return "|".join(self.index.invoke(words)[:most])

    server.replies = [code("final_answer(search_shelf('a b'))")]
    assert CodeAgent(tools=[Shelf(types.SimpleNamespace(invoke=str.split))], model=model).run("Look.") == "a"


def test_a_workflow_of_tool_calls(server, model):
    done = []

    @tool
    def book_room(guest: str, rate: float) -> str:
        """
        Books a room.
        Args:
            guest: Who stays (e.g., Ada).
            rate: The price of a night (e.g., 80.0).
        Returns:
            A confirmation.
        """
        done.append((guest, rate))
        return "Booked."

    server.replies = [call("book_room", guest="Ada", rate=80), call("final_answer", answer="All set.")]
    assert ToolCallingAgent(tools=[book_room], model=model, max_steps=5, verbosity_level=1).run("Book.") == "All set."
    assert done == [("Ada", 80)]


def test_the_usual_options_and_a_full_result(server, model, capsys):
    server.replies = [code("print(6 * 7)"), code("final_answer(42)")]
    agent = CodeAgent(
        tools=[WebSearchTool(), VisitWebpageTool()],
        model=model,
        max_steps=20,
        verbosity_level=2,
        stream_outputs=True,
        executor_type="local",
        add_base_tools=True,
        additional_authorized_imports=["pandas", "re"],
    )

    result = agent.run("Multiply.", return_full_result=True)

    assert (result.output, result.token_usage, result.timing.duration > 0) == (42, TokenUsage(200, 20), True)
    actions = [step for step in result.steps if hasattr(step, "tool_calls")]
    assert (actions[0].step_number, actions[0].tool_calls[0].arguments, actions[0].observations) == (
        1,
        "print(6 * 7)",
        "42",
    )
    assert [(each["role"], each.get("content", "")[:9]) for each in agent.memory.get_messages()][1] == (
        "user",
        "Multiply.",
    )
    assert "print(6 * 7)" in capsys.readouterr().out
    assert len(agent.memory.get_succinct_steps()) == len(agent.memory.get_full_steps()) == 3
    assert agent.write_memory_to_messages()[0].role == MessageRole.SYSTEM
    agent.memory.reset()
    assert agent.memory.return_full_code() == ""


def test_a_manager_with_a_researcher(server, model):
    server.replies = [code("final_answer(scout('Look around.'))"), call("final_answer", answer="Nothing new.")]
    scout = ToolCallingAgent(tools=[WebSearchTool()], model=model, name="scout", description="Searches the web.")
    assert CodeAgent(tools=[], model=model, managed_agents=[scout]).run("Any news?") == "Nothing new."


def test_the_interpreter_tool_the_former_model_name_and_an_image(server):
    server.replies = [code("final_answer(python_interpreter('print(144 ** 0.5)'))")]
    agent = CodeAgent(tools=[PythonInterpreterTool()], model=HfApiModel("org/model", base_url=server.url, token="none"))
    assert "12.0" in agent.run("Read this.", images=[Image.new("RGB", (2, 2))])
    assert server.told(0)[1]["image_url"]["url"].startswith("data:image/png")


def test_some_templates_are_replaced_and_the_rest_remain(server, model):
    server.replies = [code("final_answer(1)")]
    templates = PromptTemplates(system_prompt="You count things.", user_prompt_template="Job: {task}\nGo slowly.")
    CodeAgent(tools=[], model=model, prompt_templates=templates).run("Count.")
    assert [message["content"] for message in server.requests[0]["messages"]] == [
        "You count things.",
        "Job: Count.\nGo slowly.",
    ]


def test_every_chunk_of_a_stream_prints(server, model):
    server.replies = [code("final_answer((4, 2))")]
    assert [str(chunk) for chunk in CodeAgent([], model).run("Go.", stream=True)][
        -1
    ] == "FinalAnswerStep(output=(4, 2))"


def test_a_failure_is_an_agent_error(model):
    with pytest.raises(AgentError, match="the script has ended"):
        CodeAgent([], model).run("Go.")


def test_a_model_is_called_directly(server, model):
    server.replies = ["Hello."]
    assert model([ChatMessage(role=MessageRole.USER, content="Hi.")]).content == "Hello."


def test_an_agent_is_saved_and_made_again(model, tmp_path):
    agent = CodeAgent([], model, max_steps=7)
    agent.save(tmp_path)
    assert CodeAgent.from_dict(agent.to_dict(), model=model).max_steps == 7 and (tmp_path / "agent.json").exists()


def test_things_are_made_without_arguments():
    assert Monitor().get_total_token_counts() == TokenUsage(0, 0) and AgentLogger().level == 1
    assert LocalPythonExecutor().run_code_raise_errors("print('Hi')").logs == "Hi\n"


def test_the_utilities():
    assert parse_json_blob('Here: {"a": {"b": 1}} and so on') == ({"a": {"b": 1}}, "Here: ")
    assert extract_code_from_text("So:\n```python\nx = 1\n```", ("```python", "```")) == "x = 1"
    assert extract_code_from_text("No code.", ("```python", "```")) is None
    assert encode_image_base64(Image.new("RGB", (1, 1))).startswith("iVBOR")


def test_api_models_are_made_without_a_request():
    made = [
        smolith.InferenceClientModel(),
        smolith.OpenAIModel(model_id="gpt-4o"),
        smolith.models.OpenAIServerModel("gpt-4o", api_key="none"),
        smolith.LiteLLMModel("gpt-4o"),
        smolith.LiteLLMModel(model_id="ollama/llama3.2"),
        smolith.models.AzureOpenAIServerModel(
            model_id="gpt-4o", azure_endpoint="https://example.invalid/", api_key="none"
        ),
    ]
    assert all(CodeAgent([], each).model.model_id for each in made)


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("models", "AmazonBedrockServerModel MLXModel TransformersModel VLLMModel"),
        ("tools", "ToolCollection load_tool"),
        ("default_tools", "DuckDuckGoSearchTool GoogleSearchTool SpeechToTextTool UserInputTool WikipediaSearchTool"),
        ("remote_executors", "DockerExecutor E2BExecutor WasmExecutor"),
    ],
)
def test_the_other_names_are_where_guides_import_them_from(module, names):
    for name in names.split():
        assert getattr(importlib.import_module(f"smolith.{module}"), name) is getattr(smolith, name)


def test_an_old_prompt_file_works_and_a_wrong_one_is_explained(server, model):
    server.replies = [code("final_answer(1)")]
    old = {
        "system_prompt": "Count.",
        "planning": {"initial_facts": "List facts.", "initial_plan": "{{ answer_facts }}"},
    }
    assert CodeAgent([], model, prompt_templates=old).run("Go.") == 1
    with pytest.raises(ValueError, match="`final_answer.pre_messages` is None"):
        CodeAgent([], model, prompt_templates={"final_answer": {"pre_messages": None}})
    with pytest.raises(TypeError, match="must be a dict"):
        CodeAgent([], model, prompt_templates="prompts.yaml")
