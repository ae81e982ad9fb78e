"""The built-in tools."""

from __future__ import annotations

from . import _neighbours
from .tools._final_answer import FinalAnswerTool
from .tools._interpreter import PythonInterpreterTool
from .tools._search import ApiWebSearchTool, DuckDuckGoSearchTool, GoogleSearchTool, WebSearchTool
from .tools._speech import SpeechToTextTool
from .tools._tool import Tool
from .tools._web import VisitWebpageTool, WikipediaSearchTool

__all__ = [
    "TOOL_MAPPING",
    "ApiWebSearchTool",
    "DuckDuckGoSearchTool",
    "FinalAnswerTool",
    "GoogleSearchTool",
    "PythonInterpreterTool",
    "SpeechToTextTool",
    "UserInputTool",
    "VisitWebpageTool",
    "WebSearchTool",
    "WikipediaSearchTool",
]
__getattr__ = _neighbours.exports(__name__)


class UserInputTool(Tool):
    """Lets the model ask the person at the terminal."""

    name = "user_input"
    description = "Puts a question to the user. Returns what they typed."
    inputs = {"question": {"type": "string", "description": "What to ask."}}
    output_type = "string"

    def forward(self, question: str) -> str:
        # The model wrote it, so it must not drive the terminal.
        shown = "".join(each if each.isprintable() or each == "\n" else " " for each in question)
        try:
            return input(f"{shown}\n> ")
        except EOFError:
            raise EOFError("Nobody can answer, as standard input is closed. Go on without asking.") from None


#: What `add_base_tools=True` adds.
TOOL_MAPPING: dict[str, type[Tool]] = {
    each.name: each for each in (PythonInterpreterTool, DuckDuckGoSearchTool, VisitWebpageTool)
}
