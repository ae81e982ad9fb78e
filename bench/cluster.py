"""What one run costs a cluster: processor time, memory and storage. It needs what scripts/failover does, and psutil.

The run is the drills' code agent: 6 steps in 2 sandboxes, with 8 tool calls. Its model answers at once.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import psutil
from usage import tree_mib, tree_seconds

sys.path.insert(0, str(Path(__file__).parents[1] / "scripts"))

from drills import payments, servers  # noqa: E402

from smolith.temporal import Cluster  # noqa: E402

AT_ONCE = 8
TABLES = " + ".join(f"pg_total_relation_size('smolith_{table}')" for table in ("runs", "entries", "events"))


def measure(runs, folder, database, cluster, parts):
    def submit(jobs):
        return [cluster.submit("coder", f"Do job {job}.") for job in jobs]

    submit([0])[0].result()
    idle = tree_mib(parts["worker"])
    holds = {job: folder / f"hold-{job}" for job in range(1, AT_ONCE + 1)}
    for hold in holds.values():
        hold.touch()
    held = submit(holds)
    servers.until(lambda: sum(line[2] == "coder-1" for line in payments.read_log(folder)) > AT_ONCE, "the runs")
    print(
        f"worker: {idle:.0f} MB idle, and {(tree_mib(parts['worker']) - idle) / AT_ONCE:.1f} MB for each run under way"
    )
    for hold, run in zip(holds.values(), held, strict=True):
        hold.unlink()
        run.result()

    stored = int(database.tell(f"sql postgres SELECT {TABLES}"))
    used, began = {name: tree_seconds(process) for name, process in parts.items()}, time.monotonic()
    for run in submit(range(100, 100 + runs)):
        assert run.result().state == "success"
    print(f"{runs / (time.monotonic() - began):.1f} runs a second, at a load of {os.getloadavg()[0]:.0f}")
    for name, process in parts.items():
        print(f"{name}: {(tree_seconds(process) - used[name]) / runs * 1000:.0f} ms of processor time for each run")
    print(
        f"journal: {(int(database.tell(f'sql postgres SELECT {TABLES}')) - stored) / runs / 1000:.0f} kB for each run"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    options = parser.parse_args()
    servers.forget_own_servers()
    with tempfile.TemporaryDirectory() as folder, servers.Postgres() as database, servers.temporal() as address:
        os.environ |= {"DRILL_FOLDER": folder, "DRILL_MODEL_SECONDS": "0"}
        [temporal] = [child for child in psutil.Process().children() if child.name() == "temporal"]
        arguments = f"{payments.__file__}:coder", "--max-runs", str(AT_ONCE)
        with servers.workers(database.url, address, [Path(folder, "worker.log")], *arguments) as [worker]:
            parts = {
                "worker": psutil.Process(worker.pid),
                "PostgreSQL": psutil.Process(database.pid),
                "Temporal": temporal,
            }
            measure(options.runs, Path(folder), database, Cluster(database.url, address=address), parts)


if __name__ == "__main__":
    main()
