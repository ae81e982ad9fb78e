import asyncio
import wave
from pathlib import Path
from typing import Literal

import pytest
from PIL import Image

from smolith import AgentAudio, AgentImage, Tool, tool


@pytest.fixture(scope="module")
def langchain():
    return pytest.importorskip("langchain_core.tools")


@pytest.fixture(scope="module")
def gradio():
    return pytest.importorskip("gradio")


def serve(app):
    return app.launch(server_name="127.0.0.1", prevent_thread_lock=True, quiet=True)[1]


@pytest.fixture(scope="module")
def space(gradio):
    def greet(name, mood="calm", times=2):
        return f"{mood} {name} " * times

    def fail(text):
        raise gradio.Error("no such harbour")

    endpoints = {
        "greet": (
            greet,
            [gradio.Textbox(label="Who"), gradio.Radio(["calm", "loud"]), gradio.Number(precision=0)],
            ["text"],
        ),
        "turn": (
            lambda picture: picture.rotate(90, expand=True),
            [gradio.Image(type="pil")],
            [gradio.Image(format="png")],
        ),
        "count": (lambda file: (len(Path(file).read_bytes()), "bytes"), [gradio.File()], [gradio.Number(), "text"]),
        "replay": (lambda sound: sound, [gradio.Audio(type="filepath")], [gradio.Audio()]),
        "fail": (fail, ["text"], ["text"]),
    }
    app = gradio.TabbedInterface(
        [gradio.Interface(*parts, api_name=name, flagging_mode="never") for name, parts in endpoints.items()]
    )
    yield serve(app)
    app.close()


def test_a_langchain_tool_keeps_its_schema_and_its_values(langchain):
    @langchain.tool("Scale-All", parse_docstring=True)
    def scale(numbers: list[int], factor: int = 2, sign: Literal["+", "-"] | None = None) -> list[int]:
        """Multiplies numbers.

        Args:
            numbers: What to multiply.
        """
        return [number * factor * (-1 if sign == "-" else 1) for number in numbers]

    adapted = Tool.from_langchain(scale)
    assert (adapted.name, adapted.description) == ("scale_all", "Multiplies numbers.")
    assert adapted.inputs["numbers"] == {
        "type": "array",
        "items": {"type": "integer"},
        "description": "What to multiply.",
    }
    assert adapted([1, 2], 3) == [3, 6]
    assert adapted([1], factor=None, sign="-") == [-2]
    assert scale.args["numbers"]["title"] == "Numbers"


def test_async_and_single_string_langchain_tools(langchain):
    @langchain.tool
    async def shout(text: str) -> str:
        """Shouts."""
        await asyncio.sleep(0)
        return text.upper()

    class Whisper(langchain.BaseTool):
        name: str = "whisper"
        description: str = "Whispers."

        def _run(self, text: str) -> str:
            return text.lower()

    assert Tool.from_langchain(shout)("ahoy") == "AHOY"
    assert Tool.from_langchain(Whisper())(text="AHOY") == "ahoy"
    assert Tool.from_langchain(langchain.Tool("flip", lambda text: text[::-1], "Flips."))("ahoy") == "yoha"


def test_a_space_is_called_at_its_first_endpoint_with_its_defaults(space, tmp_path):
    greet = Tool.from_space(space)
    assert greet.name == "greet"
    assert greet.inputs["mood"]["enum"] == ["calm", "loud"] and greet.inputs["name"]["description"] == "Who"
    assert greet("Ada", "loud", 1) == "loud Ada "
    # Text that happens to name a file is not uploaded.
    (tmp_path / "notes").write_text("mine")
    assert greet(str(tmp_path / "notes"), "calm", 1) == f"calm {tmp_path / 'notes'} "


def test_files_cross_to_a_space_and_back(space, tmp_path):
    turn = Tool.from_space(space, "turn", api_name="/turn")
    assert (turn.inputs["picture"]["type"], turn.output_type) == ("image", "image")
    Image.new("RGB", (4, 2)).save(tmp_path / "a.png")
    for picture in (Image.new("RGB", (4, 2)), tmp_path / "a.png", AgentImage(tmp_path / "a.png")):
        turned = turn(picture)
        assert isinstance(turned, AgentImage) and turned.size == (2, 4)
    assert Tool.from_space(space, "count", api_name="count")(b"12345") == (5, "bytes")
    with wave.open(str(tmp_path / "a.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(b"\1\0" * 800)
    replayed = Tool.from_space(space, "replay", api_name="/replay")(AgentAudio(tmp_path / "a.wav"))
    assert isinstance(replayed, AgentAudio) and len(replayed.to_raw()) == 800


def test_a_spaces_errors_are_passed_on(space):
    with pytest.raises(KeyError, match="/greet"):
        Tool.from_space(space, "x", api_name="/nope")
    with pytest.raises(Exception, match="no such harbour"):
        Tool.from_space(space, "x", api_name="/fail")("Brest")


def test_the_stored_hub_token_is_not_sent_to_another_host(space, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "stored-token")
    assert "stored-token" not in str(Tool.from_space(space, "greet").client.headers)


def test_a_gradio_tool_object(space):
    from gradio_client import Client

    class Greeter:
        name, description = "Greeter Tool", "Greets."

        def run(self, query: str, times: int = 1):
            return Client(space, token=False, analytics_enabled=False).predict(query, "calm", times, api_name="/greet")

    adapted = Tool.from_gradio(Greeter())
    assert adapted.name == "Greeter_Tool" and adapted.inputs["times"]["nullable"]
    assert adapted("Ada") == "calm Ada "


def test_a_tools_demo_can_be_called_as_a_space(gradio):
    from smolith.tools._demo import demo_of

    @tool
    def total(numbers: list[int], start: int = 100) -> int:
        """Adds numbers up."""
        return sum(numbers, start)

    demo = demo_of(total)
    try:
        assert Tool.from_space(serve(demo), "total")("[1, 2]", 10) == 13
    finally:
        demo.close()
