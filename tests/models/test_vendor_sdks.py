"""Our requests, judged by each vendor's own SDK."""

import collections.abc
import json
import sys
import types
import typing
from pathlib import Path

import pytest
from PIL import Image
from scripted_models import AS_JSON, QUESTION, Server, weather
from typing_extensions import get_type_hints, is_typeddict

from smolith import AgentGenerationError, AmazonBedrockModel, LiteLLMModel

# The Rust suite holds the request after a call with signed reasoning to exactly these.
AFTER_A_CALL = json.loads((Path(__file__).parents[2] / "crates/smolith/tests/models/requests.json").read_text())


def fits(value, kind):
    """Whether a value has a type. Unlike pydantic's check, this rejects unknown keys at any depth."""
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if is_typeddict(kind):
        fields, marked = get_type_hints(kind), get_type_hints(kind, include_extras=True)
        required = {name for name, each in marked.items() if "Required" in str(typing.get_origin(each))}
        has_keys = isinstance(value, dict) and required <= value.keys() <= fields.keys()
        return has_keys and all(fits(each, fields[name]) for name, each in value.items())
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, each) for each in inner)
    if origin is typing.Literal:
        return value in inner
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        return isinstance(value, list) and all(fits(each, inner[0]) for each in value)
    return isinstance(value, origin or kind)


def check_chat(body):
    assert fits(body, pytest.importorskip("openai.types.chat.completion_create_params").CompletionCreateParams)


def check_responses(body):
    assert fits(body, pytest.importorskip("openai.types.responses.response_create_params").ResponseCreateParams)


def check_anthropic(body):
    # The SDK describes the newest version of the API. The one that we ask for still has temperature.
    body = {name: value for name, value in body.items() if name != "temperature"}
    assert fits(body, pytest.importorskip("anthropic.types.message_create_params").MessageCreateParams)


def check_gemini(body):
    genai = pytest.importorskip("google.genai.types")
    config = {name: value for name, value in body.items() if name not in ("contents", "generationConfig")}
    genai.GenerateContentConfig.model_validate_json(json.dumps(config | body.get("generationConfig", {})))
    for content in body["contents"]:
        genai.Content.model_validate_json(json.dumps(content))


def check_bedrock(body):
    service = pytest.importorskip("botocore.session").get_session().get_service_model("bedrock-runtime")
    pytest.importorskip("botocore.validate").validate_parameters(
        {"modelId": "m", **body}, service.shape_for("ConverseRequest")
    )


FORMATS = {
    "Chat": ("openai/m", check_chat),
    "Responses": ("openai/responses/m", check_responses),
    "Anthropic": ("anthropic/m", check_anthropic),
    "Gemini": ("gemini/m", check_gemini),
    "Bedrock": ("bedrock/m", check_bedrock),
}


@pytest.mark.filterwarnings("ignore:.*gets a note")
@pytest.mark.parametrize("name", FORMATS)
def test_requests_have_the_vendors_types(server, name):
    model_id, check = FORMATS[name]
    model = LiteLLMModel(model_id, server.url, "key", max_tokens=50, temperature=0.5, reasoning_effort="low")
    media = [
        {"type": "image", "image": Image.new("RGB", (4, 4))},
        {"type": "audio", "audio": "data:audio/wav;base64,UklGRg=="},
        {"type": "image", "image": "data:application/pdf;base64,JVBERg=="},
    ]
    model([*QUESTION, {"role": "user", "content": media}], stop_sequences=["END"])
    model(QUESTION, response_format=AS_JSON)
    model(QUESTION, tools_to_call_from=[weather], tool_choice="none")
    list(model.generate_stream(QUESTION, tools_to_call_from=[weather]))
    for request in server.received:
        check(request.body)


@pytest.mark.parametrize("name", FORMATS)
def test_replayed_calls_and_reasoning_have_the_vendors_types(name):
    body, check = json.loads(json.dumps(AFTER_A_CALL[name])), FORMATS[name][1]
    if name == "Chat":
        # OpenRouter's additions, which go back only to a server that sent them.
        del body["messages"][2]["reasoning"], body["messages"][2]["reasoning_details"]
    check(body)
    body[next(key for key in ("messages", "input", "contents") if key in body)][-1]["unheard_of"] = 1
    with pytest.raises(Exception, match=r"unheard_of|assert"):
        check(body)


ARN = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.anthropic.claude-v2:1"


def assert_signed(server, key_id, token=None):
    """botocore, given the same request and keys, arrives at the same signature."""
    pytest.importorskip("botocore")
    from botocore import auth, awsrequest, credentials

    sent = server.last
    fields = dict(each.strip().split("=") for each in sent.headers["Authorization"].split(" ", 1)[1].split(","))
    assert fields["Credential"].startswith(f"{key_id}/")
    assert sent.headers["X-Amz-Security-Token"] == token
    signed = {name: sent.headers[name] for name in fields["SignedHeaders"].split(";")}
    request = awsrequest.AWSRequest("POST", server.url + sent.path, signed, sent.raw)
    request.context["timestamp"] = sent.headers["X-Amz-Date"]
    signer = auth.SigV4Auth(credentials.Credentials(key_id, "secret", token), "bedrock", "eu-west-1")
    assert signer.payload(request) == sent.headers["X-Amz-Content-SHA256"]
    text = signer.string_to_sign(request, signer.canonical_request(request))
    assert signer.signature(text, request) == fields["Signature"]


def ask_bedrock(server, model_id="us.model-v1:0", **client_kwargs):
    return AmazonBedrockModel(model_id, client_kwargs={"endpoint_url": server.url, **client_kwargs})(QUESTION)


def test_given_keys_sign_as_botocore_does(server):
    ask_bedrock(server, ARN, aws_access_key_id="GIVEN", aws_secret_access_key="secret", aws_session_token="token")
    assert_signed(server, "GIVEN", "token")


def test_the_credential_chain_in_order(server, monkeypatch, tmp_path):
    (tmp_path / "config").write_text("[default]\nregion = eu-west-1\n")
    with pytest.raises(AgentGenerationError, match="AWS_ACCESS_KEY_ID"):
        ask_bedrock(server)

    def keys(name):
        return {"Version": 1, "AccessKeyId": name, "SecretAccessKey": "secret", "Expiration": "2999-01-01T00:00:00Z"}

    with Server() as container:
        container.script = [keys("CONTAINER") | {"Token": "token"}]
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", container.url)
        ask_bedrock(server)
        assert_signed(server, "CONTAINER", "token")

    (tmp_path / "login.py").write_text(f"print({json.dumps(keys('PROCESS'))!r})")
    with open(tmp_path / "config", "a") as config:
        config.write(f"credential_process = {sys.executable} {tmp_path / 'login.py'}\n")
    ask_bedrock(server)
    assert_signed(server, "PROCESS")

    (tmp_path / "credentials").write_text("[work]\naws_access_key_id = FILE\naws_secret_access_key = secret\n")
    ask_bedrock(server, profile_name="work", region_name="eu-west-1")
    assert_signed(server, "FILE")

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "ENVIRONMENT")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    ask_bedrock(server)
    assert_signed(server, "ENVIRONMENT")

    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "bearer")
    ask_bedrock(server)
    assert server.last.headers["Authorization"] == "Bearer bearer"
