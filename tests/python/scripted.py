"""A model that says what a test tells it to, and ways to write its lines."""

import itertools
import json
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from smolith import ChatMessage, CodeAgent, MessageRole, Model, TokenUsage, ToolCallingAgent

_ids = itertools.count()


class Scripted(Model):
    """Gives its replies in turn, and then the last again. A reply may be a function of the prompt's text."""

    def __init__(self, *replies):
        super().__init__(model_id="scripted")
        self.replies = replies
        self.prompts = []
        self.options = []

    def generate(self, messages, **options):
        reply = self.replies[min(len(self.prompts), len(self.replies) - 1)]
        self.prompts.append(messages)
        self.options.append(options)
        if callable(reply):
            reply = reply(text_of(messages))
        if isinstance(reply, list):
            return ChatMessage(MessageRole.ASSISTANT, None, reply, token_usage=TokenUsage(10, 5))
        return ChatMessage(MessageRole.ASSISTANT, reply, token_usage=TokenUsage(10, 5))

    def seen(self, call=-1):
        return text_of(self.prompts[call])


def text_of(messages):
    return "\n".join(part.get("text", "<image>") for message in messages for part in message.content)


def code(source):
    return f"<code>\n{textwrap.dedent(source).strip()}\n</code>"


def call(name, /, **arguments):
    """A reply of one tool call. Add two to make a reply of both."""
    return [
        {"id": f"c{next(_ids)}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    ]


def coder(*sources, tools=(), cls=CodeAgent, **options):
    """A silent code agent whose model writes these steps."""
    return cls(list(tools), Scripted(*map(code, sources)), **{"verbosity_level": -1, **options})


def caller(*replies, tools=(), cls=ToolCallingAgent, **options):
    """A silent tool-calling agent whose model gives these replies."""
    return cls(list(tools), Scripted(*replies), **{"verbosity_level": -1, **options})


def run_program(source, *arguments, cwd=None):
    """Runs a program that can use this module in a process of its own."""
    prelude = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(source), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=cwd)


def wait_until(holds):
    deadline = time.monotonic() + 20
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)
