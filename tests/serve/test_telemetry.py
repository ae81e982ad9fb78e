"""OpenTelemetry, by decoding what reaches a collector."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support.command import Command, without_keys
from support.server import code

otlp = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")

CLIENT, ERROR = 3, 2


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(self.server.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.status = [], 200
        server.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def spans_of(collector):
    requests = [otlp.ExportTraceServiceRequest.FromString(body) for _, _, body in collector.posts]
    scopes = [scope for request in requests for each in request.resource_spans for scope in each.scope_spans]
    return sorted((span for scope in scopes for span in scope.spans), key=lambda span: span.start_time_unix_nano)


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


def tree(spans, parent=b""):
    return [(span.name, *tree(spans, span.span_id)) for span in spans if span.parent_span_id == parent]


def run_python(source, model, collector):
    env = {**without_keys(), **collector.env, "SCRIPTED_URL": model.url}
    subprocess.run([sys.executable, "-c", source], env=env, cwd=Path(__file__).parent, check=True, timeout=300)


def test_the_command_sends_spans_without_content(model, collector, tmp_path):
    model.replies += [code("raise KeyError('private')"), code("final_answer('private')")]
    env = {**collector.env, "OTEL_SERVICE_NAME": "shop", "OTEL_EXPORTER_OTLP_HEADERS": "x-team=blue"}
    assert Command(tmp_path, model).run("A private task.", env=env).returncode == 0
    run, chat, failed, _, _ = spans = spans_of(collector)
    assert tree(spans) == [("invoke_agent", *[("chat scripted",), ("execute_tool python",)] * 2)]
    expected = {"operation.name": "chat", "provider.name": "openai", "usage.input_tokens": 100}
    assert {name: attributes(chat)[f"gen_ai.{name}"] for name in expected} == expected
    assert (chat.kind, attributes(run)["gen_ai.usage.output_tokens"]) == (CLIENT, 20)
    assert (failed.status.code, attributes(failed)["error.type"]) == (ERROR, "execution")
    path, headers, body = collector.posts[0]
    assert (path, headers["x-team"]) == ("/v1/traces", "blue") and b"shop" in body
    assert not any(b"private" in body for _, _, body in collector.posts)


def test_content_comes_on_request_and_a_failure_is_marked(model, collector, tmp_path):
    model.replies += [code("print(6 * 7)")]
    env = {**collector.env, "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"}
    assert Command(tmp_path, model).run("Multiply.", env=env).returncode != 0
    run, _, step, chat = spans_of(collector)
    assert "42" in attributes(step)["gen_ai.tool.call.result"]
    prompt = json.loads(attributes(chat)["gen_ai.input.messages"])
    assert [each["parts"][0]["content"] for each in prompt] == [
        each["content"] for each in model.requests[1]["messages"]
    ]
    assert run.status.code == chat.status.code == ERROR


@pytest.mark.parametrize("switch", [{"OTEL_SDK_DISABLED": "TRUE"}, {"OTEL_TRACES_EXPORTER": "none"}])
def test_the_standard_switches_turn_it_off(model, collector, tmp_path, switch):
    model.replies += [code("final_answer(1)")]
    assert Command(tmp_path, model).run("Work.", env=collector.env | switch).returncode == 0
    assert not collector.posts


def test_a_refusing_collector_costs_only_a_warning(model, collector, tmp_path):
    model.replies += [code("final_answer(1)")]
    collector.status = 401
    result = Command(tmp_path, model).run("Work.", env=collector.env)
    assert (result.returncode, result.stdout) == (0, "1\n") and "could not send traces (401" in result.stderr


def test_python_runs_nest_under_the_callers_span(model, collector):
    pytest.importorskip("opentelemetry.trace")
    model.replies += [code("final_answer(clerk('Count.'))"), code("final_answer(stock('bolt'))")]
    program = """
from opentelemetry import trace
from shop_agent import agent
caller = trace.NonRecordingSpan(trace.SpanContext(0xABC, 0xDEF, False, trace.TraceFlags(1)))
with trace.use_span(caller):
    agent.run("Work.")
"""
    run_python(program, model, collector)
    spans = spans_of(collector)
    clerk = ("invoke_agent clerk", ("chat scripted",), ("execute_tool python", ("execute_tool stock",)))
    shop = ("invoke_agent shop", ("chat scripted",), ("execute_tool python", ("execute_tool clerk", clerk)))
    assert tree(spans, (0xDEF).to_bytes(8, "big")) == [shop]
    assert {span.trace_id for span in spans} == {(0xABC).to_bytes(16, "big")}


def test_a_forked_child_sends_its_own_spans_only(model, collector):
    model.replies += [code("final_answer(1)")] * 2
    program = """
import os
from shop_agent import agent, clerk
agent.run("Work.")
os.wait() if os.fork() else clerk.run("Work.")
"""
    run_python(program, model, collector)
    assert [branch[0] for branch in tree(spans_of(collector))] == ["invoke_agent shop", "invoke_agent clerk"]
