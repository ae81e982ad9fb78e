"""What a journal costs beside a large state, a long conversation and a large file. Run as `probes.py` is."""

import json
import os
import resource
import statistics
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil

from smolith import ChatMessage, CodeAgent, Model

Figures = dict[str, float]
STATES = {
    "nothing": "pass",
    "a 100 MB array": "import numpy\ndata = numpy.random.rand(12_500_000)",
    "a 100 MB data frame": "import numpy, pandas\ndata = pandas.DataFrame(numpy.random.rand(1_250_000, 10))",
    "100,000 objects": "rows = [{'id': i, 'name': f'customer {i}'} for i in range(100_000)]",
    "1,000,000 objects": "rows = [{'id': i, 'name': f'customer {i}'} for i in range(1_000_000)]",
}
STEPS = {"plain": "n = {}", "library": "import json\nn = json.dumps({})"}


class Scripted(Model):
    """Gives these steps in order, then the last for ever, and notes when it was asked."""

    def __init__(self, *steps: str) -> None:
        super().__init__()
        self.steps, self.times = steps, list[float]()

    def generate(self, *_: Any, **__: Any) -> ChatMessage:
        self.times.append(time.perf_counter())
        return ChatMessage("assistant", f"<code>{self.steps[min(len(self.times), len(self.steps)) - 1]}</code>")


def coder(model: Model, **options: Any) -> CodeAgent:
    imports = ["json", "numpy.*", "pandas"]
    return CodeAgent([], model, additional_authorized_imports=imports, journal="runs.db", verbosity_level=-1, **options)


def beside(state: str, step: str) -> Figures:
    model = Scripted(STATES[state], *map(STEPS[step].format, range(15)), "final_answer(1)")
    coder(model).run("Go.")
    return {"ms a step": statistics.median(end - start for start, end in pairwise(model.times[1:])) * 1e3}


def turn(number: str) -> Figures:
    """The median of the nine turns around it."""
    agent, host = coder(Scripted("print('x' * 3000)\nfinal_answer(1)"), max_context_tokens=4000), psutil.Process()
    times, sizes = [], []
    for _ in range(int(number) + 4):
        start, written = time.perf_counter(), host.io_counters().write_chars
        agent.run("Go on.", run_id="chat")
        times.append(time.perf_counter() - start)
        sizes.append(host.io_counters().write_chars - written)
    return {"ms": statistics.median(times[-9:]) * 1e3, "KB written": statistics.median(sizes[-9:]) / 1e3}


def attached(megabytes: str) -> Figures:
    with open("data.bin", "wb") as file:
        file.writelines(os.urandom(1_000_000) for _ in range(int(megabytes)))
    coder(Scripted("final_answer(1)")).run("Go.")
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for run_id in "aab":
        with coder(Scripted("final_answer(1)")) as agent:
            agent.run("Go.", files=["data.bin"], run_id=run_id)
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    stored = sum(path.stat().st_size for path in Path().glob("runs.db*"))
    return {"MB of journal": stored / 1e6, "MB more in the host": grown * 1024 / 1e6}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
