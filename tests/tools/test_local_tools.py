import io
import os
import subprocess

import pytest
from tool_peers import Scripted, program

from smolith import AgentAudio, CodeAgent, PythonInterpreterTool, SpeechToTextTool, ToolCallingAgent, UserInputTool


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_interpreter_is_a_new_sandbox_each_time(tmp_path):
    python = PythonInterpreterTool(authorized_imports=["numpy"])
    assert python("import numpy\nx = 12\nprint('root')\nint(numpy.sqrt(x * x))") == "Stdout:\nroot\n\nOutput: 12"
    with pytest.raises(ValueError, match="NameError"):
        python("x")
    assert python("import os\nos.getpid()") != f"Stdout:\n\nOutput: {os.getpid()}"
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(ValueError, match="PermissionError"):
        python(f"open({str(tmp_path / 'notes')!r}).read()")


def test_the_user_is_asked_in_plain_text(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("Brest\n"))
    assert UserInputTool()("Which port?\x1b[2J") == "Brest"
    assert "\x1b" not in capsys.readouterr().out
    with pytest.raises(EOFError, match="Nobody can answer"):
        UserInputTool()("And then?")


def test_base_tools_include_python_only_for_an_agent_that_writes_none():
    web = {"web_search", "visit_webpage", "final_answer"}
    assert set(CodeAgent([], Scripted(), add_base_tools=True).tools) == web
    assert set(ToolCallingAgent([], Scripted(), add_base_tools=True).tools) == web | {"python_interpreter"}


def test_whisper_hears_short_and_long_speech(tmp_path):
    pytest.importorskip("transformers")
    # On a busy machine, its threads mostly wait for each other.
    pytest.importorskip("torch").set_num_threads(1)
    numpy, soundfile = pytest.importorskip("numpy"), pytest.importorskip("soundfile")

    def speech(words):
        subprocess.run(
            [program("espeak-ng"), "-v", "en-us", "-s", "130", "-w", tmp_path / "said.wav", words], check=True
        )
        return soundfile.read(tmp_path / "said.wav")

    transcribe = SpeechToTextTool(model="openai/whisper-tiny")
    said, rate = speech("Thank you very much for listening.")
    agent = CodeAgent([transcribe], Scripted("final_answer(transcriber(sound))"))
    assert (
        "very much for listening"
        in agent.run("Listen.", additional_args={"sound": AgentAudio(tmp_path / "said.wav")}).lower()
    )

    long = numpy.concatenate([said, numpy.zeros(31 * rate - len(said)), said])
    soundfile.write(tmp_path / "long.flac", numpy.stack([long, long], axis=1), rate)
    heard = transcribe(str(tmp_path / "long.flac")).lower()
    assert heard.count("for listening") == 2
    with pytest.raises(ValueError, match="not a sound"):
        transcribe(b"words")
