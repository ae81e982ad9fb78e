"""The files that the command reads, as people save and type them."""

import json

import pytest
from support.server import call, code

CONFIG = """
max_steps = 4
imports = ["numpy"]

[[managed_agents]]
name = "scout"
description = "Looks ahead."
tool_calling = true
"""


@pytest.mark.parametrize(
    "saved",
    [
        CONFIG.encode(),
        CONFIG.replace("\n", "\r\n").encode("utf-8-sig"),
        CONFIG.encode("utf-16"),
        CONFIG.replace("max_steps", "Max-Steps").replace('["numpy"]', '"numpy"').encode(),
        CONFIG.replace("4", '"4"').replace("true", '"True"').encode(),
    ],
    ids=["clean", "windows", "utf-16", "respelled", "quoted"],
)
def test_a_config_file_as_people_save_it(smolith, server, tmp_path, saved):
    (tmp_path / "agent.toml").write_bytes(saved)
    server.replies = [code("final_answer(scout('Look.'))"), call("final_answer", answer="clear")]
    assert smolith.run("Go.", "--config", "agent.toml").stdout == "clear\n"
    assert "numpy" in server.requests[0]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("max_stepz = 3", "max_stepz"),
        ("max_steps = 'x'", "max_steps"),
        ("\n[model_options]\napi_key = sk-secret", "line 3"),
        ("instructions = 'Café'", "not UTF-8"),
    ],
)
def test_a_wrong_config_file_names_the_cause_and_no_key(smolith, tmp_path, text, cause):
    (tmp_path / "agent.toml").write_text(text, "cp1252")
    done = smolith.run("Go.", "--config", "agent.toml")
    assert done.returncode == 2 and cause in done.stderr and "sk-secret" not in done.stderr


def test_texts_lists_and_templates_reach_the_model_as_meant(smolith, server, tmp_path):
    config = """
instructions = '''One.
Two.'''
imports = "numpy,  pandas"
name = "true"
planning_interval = 5

[prompt_templates]
planning.initial_plan = "Plan for {{ name }}."
"""
    (tmp_path / "agent.toml").write_text(config, newline="\r\n")
    server.replies = ["A plan.", code("import pandas\nfinal_answer(1)")]
    assert smolith.run("Go.", "--config", "agent.toml", "--timeout-seconds", "120").stdout == "1\n"
    assert "One.\nTwo." in server.requests[1]["messages"][0]["content"]
    assert "Plan for true." in server.told(0)


def test_a_setting_that_has_no_effect_gets_a_warning(smolith, server, tmp_path):
    (tmp_path / "agent.toml").write_text(CONFIG + "temperature = 0.1")
    server.replies = [code("final_answer(1)")]
    assert "ignores its `temperature`" in smolith.run("Go.", "--config", "agent.toml").stderr


def test_a_schema_with_comments(smolith, server, tmp_path):
    (tmp_path / "schema.json").write_bytes(b'\xef\xbb\xbf// A list\r\n{"type": "array",}\r\n')
    server.replies = [call("final_answer", answer="one"), call("final_answer", answer=[1])]
    assert smolith.run("List.", "--tool-calling", "--output-schema", "schema.json").stdout == "[1]\n"


def piped(smolith, folder, data, *arguments):
    (folder / "stdin").write_bytes(data)
    with open(folder / "stdin") as stdin:
        return smolith(*arguments, *smolith.model, "--tool-calling", stdin=stdin, input=None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_task_on_stdin(smolith, server, tmp_path, encoding):
    server.replies = [call("final_answer", answer=1)]
    assert piped(smolith, tmp_path, "Où?\r\nIci.".encode(encoding), "run", "-").stdout == "1\n"
    assert server.told(0) == "Où?\nIci."


def test_a_chat_script_saved_on_windows(smolith, server, tmp_path):
    (tmp_path / "notes.txt").write_text("The door is blue.")
    server.replies = [call("final_answer", answer=1)]
    assert piped(smolith, tmp_path, "/file notes.txt\r\nRead.\r\n".encode("utf-8-sig"), "chat").stdout == "1\n"
    assert "The door is blue." in json.dumps(server.requests)


@pytest.mark.parametrize("command", [["run", "-"], ["chat"]])
def test_stdin_in_another_encoding_is_refused(smolith, tmp_path, command):
    done = piped(smolith, tmp_path, "Où?\n".encode("cp1252"), *command)
    assert done.returncode == 2 and "UTF-8" in done.stderr
