"""An MCP server that does what the reference servers never do. With `brittle`, an unknown method kills it."""

import json
import os
import subprocess
import sys

NAMES = ["echo-args", "echo_args", "import", "final_answer", "pids", "env", "hang", "die", "reply"]
SCHEMA = {"type": "object", "properties": {"from": {"type": "string"}, "max-count": {"type": "integer"}, "result": {}}}
helper = subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE)


def call(name, arguments):
    if name == "die":
        sys.exit(f"out of fuel, with key {os.environ.get('FUEL_KEY')}")
    if name == "reply":
        return arguments["result"]
    data = {"pids": [os.getpid(), helper.pid], "env": sorted(os.environ)}.get(name, [name, arguments])
    return None if name == "hang" else {"content": [], "structuredContent": {"data": data}}


def answer(method, params):
    if method == "initialize":
        return {
            "protocolVersion": "2024-11-05",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "o", "version": "1"},
        }
    if method == "tools/list":
        start = int(params.get("cursor", 0))
        more = {"nextCursor": str(start + 2)} if start + 2 < len(NAMES) else {}
        return {"tools": [{"name": name, "inputSchema": SCHEMA} for name in NAMES[start : start + 2]], **more}
    return call(params["name"], params.get("arguments"))


print("A banner that is not JSON", flush=True)
print("chatter\n" * 50_000, file=sys.stderr)
for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    if request["method"] in ("initialize", "tools/list", "tools/call"):
        reply = {"result": answer(request["method"], request.get("params") or {})}
    elif "brittle" in sys.argv:
        sys.exit(1)
    else:
        reply = {"error": {"code": -32601, "message": "unknown method"}}
    if reply != {"result": None}:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
