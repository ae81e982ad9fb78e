"""A reply with half a surrogate pair, or with bytes that are not UTF-8, is used all the same."""

import pytest
from support.server import ChatServer, Handler

from smolith import ChatMessage, ChatMessageStreamDelta, CodeAgent, Model, OpenAIModel, ToolCallingAgent

HALF = "\ud83d"
CODE = f"So {HALF}.\n<code>\nfinal_answer('a{HALF}z')\n</code>"
CALL = {"id": "c", "type": "function", "function": {"name": "final_answer", "arguments": f'{{"answer": "a{HALF}z"}}'}}
# This level prints each reply.
OPTIONS = {"max_steps": 1, "verbosity_level": 2}


def serving(broken):
    class Breaking(Handler):
        def send(self, status, kind, body):
            data = body.encode().replace(rb"\ud83d", broken)
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    return Breaking


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("broken", [rb"\ud83d", rb"\uDE00", b"\xff", b"\xe2\x82"])
@pytest.mark.parametrize(
    ("kind", "reply"), [(CodeAgent, CODE), (ToolCallingAgent, {"tool_calls": [CALL]})], ids=["code", "call"]
)
def test_from_a_server(kind, reply, broken, streams, tmp_path):
    with ChatServer([reply]) as server:
        server.RequestHandlerClass = serving(broken)
        model = OpenAIModel("scripted", api_base=server.url, api_key="none")
        agent = kind([], model, stream_outputs=streams, journal=tmp_path / "runs.db", **OPTIONS)
        assert agent.run("Go.") == "a\ufffdz"


class Breaks(Model):
    def __init__(self, text, calls):
        super().__init__(model_id="breaks")
        self.text, self.calls = text, calls

    def generate(self, messages, **options):
        return ChatMessage("assistant", self.text, self.calls)

    def generate_stream(self, messages, **options):
        return map(ChatMessageStreamDelta, self.text)


@pytest.mark.parametrize(
    ("kind", "text", "calls", "streams"),
    [
        (CodeAgent, CODE, None, False),
        (CodeAgent, CODE, None, True),
        (ToolCallingAgent, HALF, [CALL], False),
        (ToolCallingAgent, f'{{"name": "final_answer", "arguments": "a{HALF}z"}}', None, True),
    ],
    ids=["code", "streamed code", "call", "streamed call"],
)
def test_from_a_model_written_in_python(kind, text, calls, streams, tmp_path):
    agent = kind([], Breaks(text, calls), stream_outputs=streams, journal=tmp_path / "runs.db", **OPTIONS)
    assert agent.run("Go.").replace("\ufffd", "") == "az"
