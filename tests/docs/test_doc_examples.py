"""Runs every Python and Rust example of the README and the docs, with a scripted server in each vendor's place."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from support.command import BUILT, ROOT, Command, without_keys
from support.server import ChatServer, call, code

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PROGRAMS = ["mcp-server-time"]


def blocks(language):
    found = [
        pytest.param(source, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, source in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S), 1)
    ]
    assert found
    return found


def reply(request):
    said = json.dumps(request["messages"])
    if request.get("tools"):
        return call("final_answer", answer="done")
    if "refund(" in said:
        return code("final_answer(refund('A17', 250))")
    return code("final_answer({'region': 'east', 'units': 255})" if "JSON Schema" in said else "final_answer('done')")


def run(command, folder):
    shutil.copy(ROOT / "examples" / "data" / "sales.csv", folder)
    with ChatServer([reply] * 20) as server:
        vendors = {"OPENAI_BASE_URL": server.url, "OLLAMA_API_BASE": server.url, "OPENAI_API_KEY": "none"}
        env = {**without_keys(), **vendors}
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("source", blocks("python"))
def test_python(source, tmp_path):
    for program in PROGRAMS:
        if program in source and not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    (tmp_path / "example.py").write_text(source)
    run([sys.executable, "example.py"], tmp_path)


@pytest.fixture(scope="module")
def rustc():
    """A command that compiles against the crates that the workspace has built."""
    build = "cargo build --workspace --locked --lib --bins --tests --examples --message-format json".split()
    notes = map(json.loads, subprocess.check_output(build, cwd=ROOT, text=True).splitlines())
    command = ["rustc", "--edition=2024", "-L", f"dependency={BUILT / 'deps'}"]
    for note in notes:
        name = note.get("target", {}).get("name")
        if (
            note["reason"] == "compiler-artifact"
            and name in ("smolith", "smolith_server", "tokio")
            and note["filenames"][0].endswith(".rlib")
        ):
            command += ["--extern", f"{name}={note['filenames'][0]}"]
    return command


@pytest.mark.parametrize("source", blocks("rust"))
def test_rust(source, rustc, tmp_path):
    (tmp_path / "example.rs").write_text(source)
    subprocess.run([*rustc, "example.rs"], cwd=tmp_path, check=True)
    run([tmp_path / "example"], tmp_path)


@pytest.mark.parametrize("source", blocks("sh"))
def test_commands_use_real_flags(source, tmp_path):
    """These name hosted models and never end, so they are parsed and not run."""
    for line in re.findall(r"^(?:\w+=\S+ )*(?:smolith|cargo run --) (.*)", source.replace("\\\n", ""), re.M):
        words = shlex.split(re.split(r" [|>&] ?", line)[0], comments=True)
        if words[0] != "worker":
            assert Command(tmp_path)(*words, "--help").returncode == 0, line


def test_links_lead_somewhere():
    for page in [*PAGES, ROOT / "examples" / "README.md"]:
        prose = re.sub(r"^```.*?^```|`[^`\n]*\]\([^`\n]*`", "", page.read_text(), flags=re.M | re.S)
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
