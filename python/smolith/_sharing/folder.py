"""An agent as a folder, laid out as smolagents lays it out."""

from __future__ import annotations

import json
import os
import uuid
from pathlib import Path
from typing import Any

from .._types.console import warn
from ..utils import is_valid_name
from . import check_version

MAX_FILE_BYTES = 16 << 20
MAX_DEPTH = 32

_PROMPTS_NOTE = "# A copy for other programs. Loading reads agent.json.\n"
_APP = """from pathlib import Path

from smolith import GradioUI, MultiStepAgent

agent = MultiStepAgent.from_folder(Path(__file__).parent)

if __name__ == "__main__":
    GradioUI(agent).launch()
"""


def files_of(agent: dict[str, Any]) -> dict[str, str]:
    """The text of each file by its path. `agent.json` comes last, as it names the others."""
    files = {"app.py": _APP, "requirements.txt": "\n".join(agent["requirements"]) + "\n"}
    # JSON is YAML too.
    files["prompts.yaml"] = _PROMPTS_NOTE + _json(agent["prompt_templates"])
    files |= {f"tools/{tool['name']}.py": tool["code"] for tool in agent["tools"]}
    for managed in agent["managed_agents"]:
        files |= {f"managed_agents/{managed['name']}/{path}": text for path, text in files_of(managed).items()}
    if len({path.lower() for path in files}) < len(files):
        raise ValueError("Two tools or agents differ only in letter case, which many disks ignore: rename one.")
    tools = [tool["name"] for tool in agent["tools"]]
    managed_agents = {managed["name"]: managed["class"] for managed in agent["managed_agents"]}
    return files | {"agent.json": _json(agent | {"tools": tools, "managed_agents": managed_agents})}


def _json(data: Any) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False) + "\n"


def write(folder: str | Path, files: dict[str, str]) -> None:
    """Writes every file beside its place before any is moved there, so that a full disk spoils nothing."""
    staged = {}
    try:
        for name, text in files.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            staged[path] = path.with_name(f".{uuid.uuid4().hex}.tmp")
            with staged[path].open("xb") as file:
                file.write(text.encode())
                file.flush()
                os.fsync(file.fileno())
        for path, temporary in staged.items():
            os.replace(temporary, path)
    finally:
        for temporary in staged.values():
            temporary.unlink(missing_ok=True)


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB.")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text: save it in that encoding.") from None


def _warn_if_edited(copy: Path, prompts: Any) -> None:
    try:
        is_same = not copy.exists() or json.loads(read_text(copy).removeprefix(_PROMPTS_NOTE)) == prompts
    except (OSError, ValueError, RecursionError):
        is_same = False
    if not is_same:
        warn(
            f"{copy} differs from the prompts in agent.json, which are the ones loaded. "
            "To use it, read it and pass it as `prompt_templates`. Otherwise delete it."
        )


def read_agent(folder: str | Path, depth: int = 0) -> dict[str, Any]:
    """The folder in the form that `to_dict` gives."""
    path = Path(folder, "agent.json")
    try:
        agent = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(agent, dict) or depth > MAX_DEPTH:
        raise ValueError(f"{path} must hold an object, with managed agents at most {MAX_DEPTH} deep.")
    check_version(agent.get("format_version"))
    if "format_version" in agent:
        _warn_if_edited(Path(folder, "prompts.yaml"), agent.get("prompt_templates"))
    tools, managed = agent.get("tools") or [], agent.get("managed_agents") or {}
    # The names become paths.
    if not (isinstance(tools, list) and isinstance(managed, dict) and all(map(is_valid_name, [*tools, *managed]))):
        raise ValueError(f"In {path}, 'tools' must be a list and 'managed_agents' an object, of Python identifiers.")
    return agent | {
        "tools": [
            {"name": name, "code": read_text(Path(folder, "tools", f"{name}.py"))} for name in dict.fromkeys(tools)
        ],
        "managed_agents": [
            {"class": kind, **read_agent(Path(folder, "managed_agents", name), depth + 1)}
            for name, kind in managed.items()
        ],
    }
