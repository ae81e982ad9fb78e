"""Which files reach a Gradio app when a model names them."""

import asyncio
import os
from pathlib import Path

import pytest
from tool_peers import Scripted

from smolith import CodeAgent, Tool, ToolCallingAgent, tool

gradio = pytest.importorskip("gradio")

REFUSED = "not a file that this agent was given"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    made = tmp_path_factory.mktemp("app") / "made.txt"
    made.write_text("made by the app")
    endpoints = {
        "read": (lambda file: f"{Path(file).name}: {Path(file).read_text()}", gradio.File(), "text"),
        "make": (lambda text: str(made), "text", gradio.File()),
        "note": (lambda data: "noted", gradio.JSON(), "text"),
    }
    app = gradio.TabbedInterface(
        [gradio.Interface(*parts, api_name=name, flagging_mode="never") for name, parts in endpoints.items()]
    )
    yield app.launch(server_name="127.0.0.1", prevent_thread_lock=True, quiet=True, allowed_paths=[made])[1]
    app.close()


@pytest.fixture(scope="module")
def read(url):
    return Tool.from_space(url, "read", api_name="/read")


@pytest.fixture
def private(tmp_path):
    path = tmp_path / "private.txt"
    path.write_text("private")
    os.utime(path, (0, 0))
    return str(path)


@pytest.fixture
def shared(tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared" / "memo.txt").write_text("memo")
    return tmp_path / "shared"


def coder(expression, tools, **options):
    """An agent that answers with the expression's value, or with why it was refused."""
    step = f"try:\n    got = {expression}\nexcept PermissionError as error:\n    got = str(error)\nfinal_answer(got)"
    return CodeAgent(tools, Scripted(step), verbosity_level=-1, **options)


def caller(file, read, **options):
    model = Scripted(("read", {"file": file}), ("final_answer", {"answer": "done"}))
    return ToolCallingAgent([read], model, verbosity_level=-1, **options)


def test_a_model_cannot_name_a_file_of_the_host(read, private):
    assert REFUSED in coder(f"read({private!r})", [read]).run("Go.")
    assert REFUSED in coder(f"read([__import__('pathlib').Path({private!r})])", [read]).run("Go.")
    assert REFUSED in asyncio.run(coder(f"read({private!r})", [read]).arun("Go."))
    agent = caller(private, read)
    agent.run(f"Anyone may have written this task, which mentions {private}.")
    assert REFUSED in agent.model.prompts[1]


def test_nor_hide_one_in_an_input_that_takes_no_files(url, private):
    data = {"inner": [{"path": private, "meta": {"_type": "gradio.FileData"}}]}
    note = Tool.from_space(url, "note", api_name="/note")
    assert REFUSED in coder(f"note(data={data!r})", [note]).run("Go.")
    assert coder(f"note(data={{'path': {private!r}}})", [note]).run("Go.") == "noted"


def test_the_program_names_any_file_but_a_path_that_it_passes_on_is_still_the_models(read, private):
    @tool
    def own() -> str:
        """Reads a file of the program's choice."""
        return read(private)

    @tool
    def relay(path: str) -> str:
        """Reads a file of the model's choice."""
        return read(Path(path))

    assert read(private) == coder("own()", [own]).run("Go.") == "private.txt: private"
    assert REFUSED in coder(f"relay({private!r})", [relay]).run("Go.")


def test_files_that_came_with_the_task_are_sent_until_a_reset(read, private):
    agent = coder("read('private.txt')", [read])
    assert agent.run("Go.", files=[private]) == "private.txt: private"
    agent.model = coder("read('private.txt')", []).model
    assert agent.run("Again.", reset=False) == "private.txt: private"
    agent.model = coder("read('private.txt')", []).model
    assert REFUSED in agent.run("Afresh.")
    assert coder("read(it[0])", [read]).run("Go.", additional_args={"it": [private]}) == "private.txt: private"
    agent = caller("it", read)
    agent.run("Go.", additional_args={"it": private})
    assert "private.txt: private" in agent.model.prompts[1]


def test_a_manager_hands_on_only_what_it_was_given(read, private):
    def run(**given):
        helper = caller("it", read, name="helper", description="Reads.")
        manager = coder(f"helper('Go.', {{'it': {private!r}}})", [], managed_agents=[helper])
        manager.run("Go.", **given)
        return helper.model.prompts[1]

    assert REFUSED in run()
    assert "private.txt: private" in run(files=[private])


def test_what_tools_and_code_made_is_sent_but_not_what_a_tool_only_names(url, read, private, tmp_path):
    @tool
    def write(path: str) -> Path:
        """Adds to a file."""
        with open(path, "a") as file:
            file.write("written")
        return Path(path)

    @tool
    def listing() -> list[str]:
        """Lists files."""
        return [private]

    tools = [read, write, listing, Tool.from_space(url, "make", api_name="/make")]
    assert coder("read(make('x'))", tools).run("Go.") == "made.txt: made by the app"
    assert coder(f"read(write({str(tmp_path / 'new.txt')!r}))", tools).run("Go.") == "new.txt: written"
    assert coder("read(b'content')", tools).run("Go.") == "file: content"
    assert REFUSED in coder("read(listing()[0])", tools).run("Go.")
    assert REFUSED in coder(f"read(write({private!r}))", tools).run("Go.")

    agent = coder("open('out.txt', 'w').write('from code')", tools)
    agent.run("Go.")
    agent.model = coder("read('out.txt')", []).model
    assert agent.run("Send it.", reset=False) == "out.txt: from code"


def test_allowed_folders_and_those_that_code_can_read_are_open_but_not_through_links(url, read, private, shared):
    (shared / "link.txt").symlink_to(private)
    allowed = Tool.from_space(url, "read", api_name="/read", allow_paths=[shared])
    for tools, options in (([allowed], {}), ([read], {"executor_kwargs": {"read": [shared]}})):
        assert coder(f"read('{shared}/memo.txt')", tools, **options).run("Go.") == "memo.txt: memo"
        for name in ("link.txt", "../private.txt"):
            assert REFUSED in coder(f"read('{shared}/{name}')", tools, **options).run("Go.")


def test_a_given_file_that_became_a_link_is_not_followed(read, private, shared):
    def swap(step):
        (shared / "memo.txt").unlink()
        (shared / "memo.txt").symlink_to(private)

    model = Scripted("pass", "print(read('memo.txt'))", "final_answer(0)")
    CodeAgent([read], model, step_callbacks=[swap], verbosity_level=-1).run("Go.", files=[shared / "memo.txt"])
    assert "OSError" in model.prompts[2] and "memo.txt: private" not in model.prompts[2]
