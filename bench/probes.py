"""Single measurements, each taken in a process of its own: `probes.py PROBE ARGUMENT…` prints its figures as JSON."""

import asyncio
import contextlib
import http.client
import json
import pickle
import resource
import statistics
import subprocess
import sys
import time
import urllib.parse
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import peers
import psutil
from usage import tree_mib

Figures = dict[str, float]
WORK = """
def collatz(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps

counts = dict()
for i in range(1, {size}):
    key = str(collatz(i % 500 + 1))
    counts[key] = counts.get(key, 0) + len([j for j in range(10) if j % 3])
"""


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def steps(name: str, url: str, count: str, journal: str = "", safe: str = "") -> Figures:
    options: dict[str, Any] = {"journal": journal, "is_safe": bool(safe)} if journal else {}
    peers.factory(name, url.replace(f"/{count}/", "/2/"), **options)()
    run = peers.factory(name, url, **options)
    repeats = 5 if name.startswith("smolith") and int(count) <= 200 else 1
    return {
        "ms a step": statistics.median(timed(lambda: peers.check(run())) for _ in range(repeats)) / int(count) * 1e3
    }


def sending(url: str, count: str) -> Figures:
    """Posts requests that grow as a code agent's do, with no framework."""
    parts = urllib.parse.urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)
    step = json.dumps([{"role": "assistant", "content": "<code>\nprint(tick())\n</code>"}])
    step += json.dumps([{"role": "user", "content": f"Observation:\n{peers.tick()}"}])
    body = memoryview(step.encode() * int(count))

    def post_all() -> None:
        for taken in range(1, int(count) + 1):
            connection.request("POST", parts.path, body[: taken * len(step)])
            connection.getresponse().read()

    return {"ms a step": timed(post_all) / int(count) * 1e3}


def many(name: str, url: str, count: str) -> Figures:
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    run = peers.factory(name, url, concurrent=True)

    async def together() -> list[Any]:
        return await asyncio.gather(*(run() for _ in range(int(count))))

    start = time.perf_counter()
    if name.startswith("smolagents"):
        results = list(ThreadPoolExecutor(int(count)).map(lambda _: run(), range(int(count))))
    else:
        results = asyncio.run(together())
    seconds = time.perf_counter() - start
    for result in results:
        peers.check(result)
    return {"s": seconds, "peak MiB of the host": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


def interpreter(name: str, stack: contextlib.ExitStack) -> Callable[[], Callable[[str], object]]:
    """A function that opens a session, in which `tick` is a tool."""
    if name == "cpython":
        return lambda: lambda code: exec(code, {})
    if name == "monty":
        from pydantic_monty import Monty

        pool = stack.enter_context(Monty(max_processes=200))

        def checkout() -> Callable[[str], object]:
            session = stack.enter_context(pool.checkout())
            return lambda code: session.feed_run(code, external_lookup={"tick": peers.tick})

        return checkout
    library = __import__(name)
    tool = library.tool(peers.tick)

    def launch() -> Callable[[str], object]:
        executor = library.LocalPythonExecutor([])
        executor.send_tools({"tick": tool})
        return executor  # type: ignore[no-any-return]

    return launch


def compute(name: str) -> Figures:
    size = 300 if name == "smolagents" else 50_000
    with contextlib.ExitStack() as stack:
        ours, plain = interpreter(name, stack)(), interpreter("cpython", stack)()
        code = WORK.format(size=size)
        pairs = [(timed(lambda: ours(code)), timed(lambda: plain(code))) for _ in range(7)]
    return {"x CPython's time": min(pair[0] for pair in pairs) / min(pair[1] for pair in pairs)}


def sandboxes(name: str) -> Figures:
    with contextlib.ExitStack() as stack:
        launch, sessions = interpreter(name, stack), []

        def one_more() -> None:
            sessions.append(launch())
            sessions[-1]("1 + 1")

        one_more()
        before, times = tree_mib(psutil.Process()), [timed(one_more) for _ in range(100)]
        return {"ms": statistics.median(times) * 1e3, "MiB": (tree_mib(psutil.Process()) - before) / 100}


def fork() -> Figures:
    """The floor under a sandbox: a small Python forks, and the child evaluates one expression, unconfined."""
    output = subprocess.check_output([sys.executable, Path(__file__).with_name("bare_fork.py")])
    return {"ms": float(output)}


def tool_call(name: str) -> Figures:
    with contextlib.ExitStack() as stack:
        # A new session each time, since Monty caps the calls of one.
        launch = interpreter(name, stack)
        times = [timed(partial(launch(), "for _ in range(900):\n    tick()")) for _ in range(15)]
    return {"µs": statistics.median(times) / 900 * 1e6}


def frame(name: str) -> Figures:
    import numpy as np
    import pandas as pd

    data = pd.DataFrame(np.random.default_rng(0).random((1_250_000, 10)), columns=list("abcdefghij"))
    executor = __import__(name).LocalPythonExecutor(["pandas"])
    executor("import pandas")

    def there_and_back() -> None:
        executor.send_variables({"data": data})
        assert executor("data").output.shape == data.shape

    ours = min(timed(there_and_back) for _ in range(5))
    pickled = min(timed(lambda: pickle.loads(pickle.dumps(data))) for _ in range(5))
    return {"ms": ours * 1e3, "x pickling and unpickling": ours / pickled}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
