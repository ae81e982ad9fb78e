"""`smolith serve` on the journal of a real cluster."""

from pathlib import Path

import pytest
from drills import servers
from support.command import BUILT, without_keys

Cluster = pytest.importorskip("smolith.temporal", exc_type=ImportError).Cluster
pytest.importorskip("httpx")
from serve.serving import Served  # noqa: E402

AGENTS = str(Path(__file__).with_name("cluster_agents.py"))


def test_a_server_follows_and_decides_but_leaves_the_run_to_the_workers(database, address, tmp_path):
    run = Cluster(database.url, address=address).submit("agent", "<<final_answer(publish('a'))>>")
    unused_model = ["--model", "local/unused"]
    server = Served(
        [BUILT / "smolith", "serve", "--port", "0", "--journal", database.url, *unused_model], without_keys()
    )
    try:
        assert server.run(run.id)["status"] == "queued"
        with servers.workers(database.url, address, [tmp_path / "log"], AGENTS):
            server.wait_for(run.id, "run_finished")
            assert server.http.post(f"/api/runs/{run.id}/resume").status_code == 409
            assert server.decide(run.id, "approve").status_code == 202
            assert run.result(servers.PATIENCE_SECONDS).output == "published a"
        assert server.finish(run.id)["answer"] == "published a"
        fork = server.http.post(f"/api/runs/{run.id}/fork", json={"step": 0}).json()["id"]
        refused = server.http.post(f"/api/runs/{fork}/resume")
        assert refused.status_code == 409 and "belongs to a cluster" in refused.text
    finally:
        server.close()
