"""E2B's two services on loopback, as far as the bridge uses them. Commands really run, on this machine.

It writes FOLDER/python, a Python whose SDK talks to this server, and notes what happens in FOLDER/log.
"""

import base64
import contextlib
import json
import os
import selectors
import signal
import struct
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FOLDER, KEY, TOKEN = Path(sys.argv[1]), sys.argv[2], uuid.uuid4().hex
sandboxes = {}


def note(text):
    with open(FOLDER / "log", "a") as log:
        print(text, file=log)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        body = self.read_body()
        if self.path.startswith("/process.Process/"):
            processes = sandboxes.get(self.headers["E2b-Sandbox-Id"])
            if processes is None or self.headers["X-Access-Token"] != TOKEN:
                return self.answer(502, {"code": 502, "message": "no such sandbox"})
            return self.start(processes, body) if self.path.endswith("/Start") else self.send_input(processes, body)
        if self.headers["X-API-Key"] != KEY:
            return self.answer(401, {"code": 401, "message": f"{self.headers['X-API-Key']} is not a key"})
        if self.path == "/v2/sandboxes":
            request, name = json.loads(body), uuid.uuid4().hex
            sandboxes[name] = {}
            note(f"created {request['templateID']} online={request['allow_internet_access']}")
            made = {"sandboxID": name, "templateID": "base", "clientID": "c", "envdVersion": "0.5.8"}
            return self.answer(201, {**made, "envdAccessToken": TOKEN})
        _, _, name, *action = self.path.split("/")
        if name not in sandboxes:
            return self.answer(404, {"code": 404, "message": "gone"})
        if self.command == "DELETE":
            for process in sandboxes.pop(name).values():
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGTERM)
        note(f"{action[0]} {body.decode()}" if action else "killed")
        self.answer(204)

    do_GET = do_POST = do_PUT = do_DELETE = handle_any

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def answer(self, status, content=None):
        data = b"" if content is None else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def send_input(self, processes, body):
        request = json.loads(body)
        stdin = processes[request["process"]["pid"]].stdin
        with contextlib.suppress(OSError):
            stdin.write(base64.b64decode(request["input"]["stdin"]))
            stdin.flush()
        self.answer(200, {})

    def start(self, processes, body):
        wanted = json.loads(body[5:])["process"]
        environment = {"PATH": os.environ["PATH"], "TMPDIR": str(FOLDER), "PIP_NO_INDEX": "1", **wanted.get("envs", {})}
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        # Not the login shell that was asked for: this machine's profile is no part of the test.
        process = subprocess.Popen(["bash", "-c", wanted["args"][-1]], env=environment, start_new_session=True, **pipes)
        processes[process.pid] = process
        self.send_response(200)
        self.send_header("Content-Type", "application/connect+json")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.event({"start": {"pid": process.pid}})
        selector = selectors.DefaultSelector()
        for name in ("stdout", "stderr"):
            selector.register(getattr(process, name), selectors.EVENT_READ, name)
        while selector.get_map():
            for key, _ in selector.select():
                # An odd size, since the real service splits output anywhere.
                if data := os.read(key.fd, 30_001):
                    self.event({"data": {key.data: base64.b64encode(data).decode()}})
                else:
                    selector.unregister(key.fileobj)
        self.event({"end": {"exitCode": process.wait(), "exited": True}})
        self.envelope(2, {})
        self.wfile.write(b"0\r\n\r\n")

    def event(self, event):
        self.envelope(0, {"event": event})

    def envelope(self, flag, content):
        data = json.dumps(content).encode()
        self.wfile.write(b"%x\r\n%s%s\r\n" % (len(data) + 5, struct.pack(">BI", flag, len(data)), data))

    def log_message(self, *args):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
server.handle_error = lambda *_: None
url = f"http://127.0.0.1:{server.server_port}"
variables = f"E2B_API_URL={url} E2B_SANDBOX_URL={url} E2B_DOMAIN=localhost E2B_HTTP_VERSION=1.1 NO_PROXY=127.0.0.1"
(FOLDER / "python").write_text(f'#!/bin/sh\nSMOLITH_E2B_LEASE_SECONDS=2 {variables} exec "{sys.executable}" "$@"\n')
(FOLDER / "python").chmod(0o755)
threading.Thread(target=server.serve_forever, daemon=True).start()
note("ready")
sys.stdin.read()
