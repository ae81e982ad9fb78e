"""A PostgreSQL, a Temporal and workers on loopback, for as long as a `with` block lasts."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

PATIENCE_SECONDS = 300


class NotInstalled(Exception):
    pass


def free_ports(count):
    with contextlib.ExitStack() as sockets:
        return [sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def until(holds, what):
    """Waits for `holds` to return something true, and returns that."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := holds()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain for {what}")
        time.sleep(0.05)
    return found


def forget_own_servers():
    """Keeps the user's settings for Temporal and PostgreSQL from reaching ours."""
    for name in [name for name in os.environ if name.startswith(("TEMPORAL_", "PG"))]:
        del os.environ[name]
    os.environ |= {"TEMPORAL_CONFIG_FILE": os.devnull, "TEMPORAL_VERSION_CHECK_DISABLED": "1"}


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Postgres:
    def __enter__(self):
        [port] = free_ports(1)
        command = [Path(__file__).parents[1] / "scratch-postgres", str(port)]
        self._script = subprocess.Popen(command, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not (folder := self._script.stdout.readline().strip()):
            raise (NotInstalled if self._script.wait() == 77 else RuntimeError)("PostgreSQL cannot be started")
        self.pid = int(Path(folder, "data/postmaster.pid").read_text().split()[0])
        tls = f"hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert={folder}/server.crt"
        self.url = f"postgresql://smolith:open-sesame@localhost:{port}/postgres?{tls}"
        return self

    def tell(self, command):
        print(command, file=self._script.stdin, flush=True)
        if not (answer := self._script.stdout.readline()):
            raise RuntimeError(f"PostgreSQL failed at: {command}")
        return answer.strip()

    def __exit__(self, *_):
        self._script.communicate()


@contextlib.contextmanager
def temporal():
    """Yields the address of a dev server."""
    if not shutil.which("temporal"):
        raise NotInstalled("the `temporal` command is not on PATH")
    port, http, metrics = free_ports(3)
    address, quiet = f"127.0.0.1:{port}", {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    ports = f"--ip 127.0.0.1 --port {port} --http-port {http} --metrics-port {metrics}"
    with running(f"temporal server start-dev --headless {ports}".split(), **quiet) as server:

        def is_ready():
            if server.poll() is not None:
                raise RuntimeError("Temporal did not start")
            ask = f"temporal operator namespace describe --namespace default --address {address}"
            return subprocess.run(ask.split(), **quiet).returncode == 0

        until(is_ready, "Temporal")
        yield address


@contextlib.contextmanager
def workers(journal, address, logs, *arguments, command=(sys.executable, "-m", "smolith.temporal")):
    """Yields a process for each of the files `logs`, once they all serve."""
    environment = {**os.environ, "SMOLITH_JOURNAL": journal, "TEMPORAL_ADDRESS": address}
    with contextlib.ExitStack() as stack:
        started = {}
        for log in logs:
            output = stack.enter_context(open(log, "w"))
            started[log] = stack.enter_context(
                running([*command, *arguments], env=environment, stdout=output, stderr=output)
            )

        def all_serve():
            for log, process in started.items():
                if process.poll() is not None:
                    raise RuntimeError(log.read_text())
            return all("serving" in log.read_text() for log in logs)

        until(all_serve, "the workers")
        yield list(started.values())
