"""The adapters of inference libraries, on a real model."""

import pytest
from PIL import Image
from scripted_models import weather

import smolith

CAPITAL = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture(
    scope="module", params=[("TransformersModel", "transformers"), ("MLXModel", "mlx_lm")], ids=lambda each: each[0]
)
def model(request):
    name, library = request.param
    pytest.importorskip(library)
    if library == "transformers":
        # On a busy machine, torch's threads spend their time waiting for each other.
        pytest.importorskip("torch").set_num_threads(1)
    return getattr(smolith, name)("HuggingFaceTB/SmolLM2-135M-Instruct", max_tokens=12)


def test_it_answers_streams_and_stops(model):
    reply = model(CAPITAL)
    assert "Paris" in reply.content
    assert reply.token_usage.input_tokens > 20 and 0 < reply.token_usage.output_tokens <= 12
    deltas = list(model.generate_stream(CAPITAL, stop_sequences=["ris"]))
    assert len(deltas) > 1
    assert "".join(delta.content for delta in deltas) == reply.content.partition("ris")[0]


def test_what_the_template_has_no_place_for_is_said_in_words(model, monkeypatch):
    prompts = []

    def write(completion):
        prompts.append(model.tokenizer.apply_chat_template(completion.messages, tokenize=False))
        yield "Done."

    monkeypatch.setattr(model, "_write", write)
    picture = {"role": "user", "content": [{"type": "image", "image": Image.new("RGB", (4, 4))}]}
    with pytest.warns(UserWarning, match="gets a note"):
        model([picture], tools_to_call_from=[weather])
    assert "Tells the weather." in prompts[0] and "cannot be shown" in prompts[0]


def test_an_agent_runs_on_it(model):
    agent = smolith.CodeAgent([], model, max_steps=1, verbosity_level=0)
    agent.prompt_templates["system_prompt"] = "Be brief."
    result = agent.run("What is the capital of France?", return_full_result=True)
    assert result.output and result.token_usage.output_tokens > 0


def test_the_librarys_error_is_raised(model):
    with pytest.raises((TypeError, ValueError), match="unheard_of"):
        model(CAPITAL, unheard_of=1)
