"""Running the built `smolith` command in a folder of its own."""

import os
import pty
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILT = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug"


def without_keys():
    """The environment, less whatever would make the command pick a hosted model or the user's journal."""
    unwanted = ("_API_KEY", "_API_BASE", "_BASE_URL", "_TOKEN", "_BEDROCK", "SMOLITH_MODEL", "SMOLITH_JOURNAL")
    return {name: value for name, value in os.environ.items() if not name.endswith(unwanted)}


class Command:
    def __init__(self, folder, server=None):
        self.folder, self.server = folder, server
        self.model = ["--model", "openai/scripted", "--api-base", server.url] if server else []

    def start(self, *arguments, program="smolith", env=(), stdin=subprocess.PIPE):
        env = {**without_keys(), "XDG_DATA_HOME": str(self.folder / "data"), **dict(env)}
        pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([BUILT / program, *arguments], cwd=self.folder, env=env, text=True, **pipes)

    def __call__(self, *arguments, input="", **options):
        with self.start(*arguments, **options) as process:
            try:
                stdout, stderr = process.communicate(input, timeout=600)
            finally:
                process.kill()
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def run(self, task, *arguments, **options):
        return self("run", task, *self.model, *arguments, **options)

    def at_terminal(self, *arguments, typed_ahead, answers):
        """Types each answer once its prompt has been shown. Returns stdout."""
        keyboard, terminal = pty.openpty()
        try:
            os.write(keyboard, typed_ahead.encode())
            with self.start(*arguments, stdin=terminal) as process:
                try:
                    for prompt, answer in answers:
                        shown = ""
                        while not shown.endswith(prompt):
                            assert (character := process.stderr.read(1)), shown
                            shown += character
                        os.write(keyboard, answer.encode())
                    return process.communicate(timeout=600)[0]
                finally:
                    process.kill()
        finally:
            os.close(keyboard)
            os.close(terminal)

    def example(self, name):
        env = {"SMOLITH_MODEL": "openai/scripted", "OPENAI_API_BASE": self.server.url}
        return self(program=f"examples/{name}", env=env)
