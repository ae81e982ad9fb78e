import os

import pytest

from smolith import AgentImage, Tool

NOTEBOOK = """
import os
from smolagents import Tool

os.environ["NOTEBOOK_WAS_IMPORTED"] = "1"

class Notebook(Tool):
    name = "note" + "book"
    description = "Evaluates."
    inputs = {"code": {"type": "string", "description": "An expression."}}
    output_type = "any"

    def setup(self):
        self.calls = 0

    def forward(self, code):
        self.calls += 1
        return eval(code)
"""


def untrusted(code=NOTEBOOK, **options):
    return Tool.from_code(code, trust_remote_code=False, **options)


def test_none_of_its_code_runs_here_and_its_state_lasts():
    notebook = untrusted()
    assert notebook.name == "notebook" and list(notebook.inputs) == ["code"]
    assert notebook("os.getpid()") != os.getpid()
    assert notebook("(self.calls, {1: b'x'})") == (2, {1: b"x"})
    assert "NOTEBOOK_WAS_IMPORTED" not in os.environ


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_reaches_only_what_the_user_grants(site, tmp_path, monkeypatch):
    monkeypatch.setenv("HARBOUR_API_KEY", "mine")
    (tmp_path / "notes").write_text("mine")
    read = f"open({str(tmp_path / 'notes')!r}).read()"
    fetch = f"__import__('urllib.request').request.urlopen({site.add('/')!r}).status"
    notebook = untrusted()
    assert notebook("os.environ.get('HARBOUR_API_KEY')") is None
    for code in (read, fetch):
        with pytest.raises(ValueError, match="trust_remote_code=True"):
            notebook(code)
    assert site.requests == []
    granted = untrusted(executor_kwargs={"read": [tmp_path], "network": True})
    assert (granted(read), granted(fetch)) == ("mine", 200)


def test_it_works_again_after_a_crash():
    notebook = untrusted()
    with pytest.raises(ValueError):
        notebook("os._exit(1)")
    assert notebook("1 + 1") == 2


def test_saving_it_again_does_not_make_it_trusted():
    saved = untrusted().to_dict()
    assert Tool.from_dict(saved)("os.getpid()") != os.getpid()
    assert "NOTEBOOK_WAS_IMPORTED" not in os.environ


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_picture_comes_back_but_a_path_is_never_opened_here(tmp_path):
    from PIL import Image

    Image.new("L", (9, 9)).save(tmp_path / "mine.png")
    code = NOTEBOOK.replace('"any"', '"image"').replace("import os", "import os\nfrom PIL import Image")
    painter = untrusted(code)
    for drawing in ("Image.new('L', (2, 3))", "Image.new('L', (2, 3)).save('a.png') or 'a.png'"):
        picture = painter(drawing)
        assert isinstance(picture, AgentImage) and picture.size == (2, 3)
    path = repr(str(tmp_path / "mine.png"))
    with pytest.raises(ValueError, match="PermissionError"):
        painter(path)
    with pytest.raises(ValueError, match="returned a path"):
        painter(f"setattr(self, 'output_type', 'any') or {path}")


@pytest.mark.parametrize("change", [('"note" + "book"', '"../up"'), ('{"code": {', '{"a b": {'), ('"Evaluates."', "5")])
def test_a_bad_description_is_refused(change):
    with pytest.raises((ValueError, TypeError), match="identifier|describe itself|description"):
        untrusted(NOTEBOOK.replace(*change))
