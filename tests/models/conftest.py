import os

import pytest
from scripted_models import Server


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture(autouse=True)
def no_real_accounts(monkeypatch, tmp_path):
    """Keeps the machine's own keys out of the tests, and AWS's chain away from the machine's role service."""
    for name in os.environ:
        if name.startswith(("AWS_", "AZURE_", "ANTHROPIC_", "OPENAI_")) or name == "HF_TOKEN":
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("HF_TOKEN_PATH", str(tmp_path / "token"))
