"""What the tests of tools talk to."""

import json
import shutil
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from smolith import ChatMessage, Model
from smolith.models import ChatMessageToolCall, ChatMessageToolCallFunction


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed: see .ci/peers/tools.sh")


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes


class Site:
    """Serves what `add` gives it, and records the requests."""

    def __init__(self):
        self.routes, self.requests = {}, []
        self.closing = threading.Event()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.site = self
        self.host = f"127.0.0.1:{self.server.server_port}"
        self.url = f"http://{self.host}"

    def add(self, path, body="", kind="text/html; charset=utf-8", status=200, **headers):
        """`body` is text, bytes, JSON data, or a function of the request that gives one of them."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        self.routes[path] = status, {"Content-Type": kind, **headers}, body
        return self.url + path

    def answer(self, request):
        status, headers, body = self.routes.get(request.path, (404, {}, ""))
        return status, headers, body(request) if callable(body) else body

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.server.shutdown()
        self.server.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, unquote(url.path), dict(parse_qsl(url.query)), self.headers, sent)
        self.server.site.requests.append(request)
        status, headers, body = self.server.site.answer(request)
        if not isinstance(body, bytes):
            body = (body if isinstance(body, str) else json.dumps(body)).encode()
        try:
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)
        except ConnectionError:
            pass

    do_POST = do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


def results_page(*results):
    """DuckDuckGo's page for these `(title, link, snippet)`."""
    rows = [
        f"<tr><td><a href='//duckduckgo.com/l/?uddg={link.replace(':', '%3A')}&amp;rut=1' "
        f"class='result-link'>{title}</a>"
        f"<tr><td class='result-snippet'>{snippet}</td><tr><td><span class='link-text'>shortened</span>"
        for title, link, snippet in results
    ]
    return f"<table>{''.join(rows)}</table>"


class Scripted(Model):
    """Replies in turn: text is a step of code, and `(name, arguments)` a tool call."""

    def __init__(self, *replies):
        super().__init__(model_id="scripted")
        self.replies, self.prompts = list(replies), []

    def generate(self, messages, **options):
        self.prompts.append(str([message.content for message in messages]))
        reply = self.replies.pop(0)
        if isinstance(reply, str):
            return ChatMessage(role="assistant", content=f"<code>\n{reply}\n</code>")
        call = ChatMessageToolCall(ChatMessageToolCallFunction(reply[1], reply[0]), f"c{len(self.prompts)}", "function")
        return ChatMessage(role="assistant", content="", tool_calls=[call])
