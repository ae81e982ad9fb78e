"""A manager and two specialists answer a question from pages served on this machine.

python examples/jobs/research_team.py PROVIDER/ID
"""

import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from smolith import CodeAgent, LiteLLMModel, ToolCallingAgent, VisitWebpageTool

pages = partial(SimpleHTTPRequestHandler, directory=Path(__file__).parent.parent / "data" / "site")
server = ThreadingHTTPServer(("127.0.0.1", 0), pages)
threading.Thread(target=server.serve_forever, daemon=True).start()
host = f"127.0.0.1:{server.server_port}"

model = LiteLLMModel(sys.argv[1])
# The tool refuses private addresses unless they are named.
visit = VisitWebpageTool(allow_hosts=[host])
where = f"Start at http://{host}/"
planner = ToolCallingAgent([visit], model, name="planner", description="Finds ferry times.", instructions=where)
cashier = CodeAgent([visit], model, name="cashier", description="Works out ferry fares.", instructions=where)
manager = CodeAgent([], model, managed_agents=[planner, cashier])

print(manager.run("Two adults and a child take the first ferry. When do they arrive, and what do they pay?"))
