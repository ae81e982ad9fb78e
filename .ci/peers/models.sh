# Peers of tests/models: ffmpeg, llama-server with the test model as $SMOLITH_TEST_GGUF, and the LiteLLM proxy.

if ! command -v ffmpeg >/dev/null; then
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends ffmpeg
fi

if [ ! -x "$CI_CACHE/llama/bin/llama-server" ]; then
    micromamba create --yes --quiet --prefix "$CI_CACHE/llama" --channel conda-forge 'llama.cpp=*=cpu*'
fi

# LiteLLM pins older SDKs than the ones that check our requests, so it has an environment of its own.
if [ ! -x "$CI_CACHE/litellm/bin/litellm" ]; then
    uv venv --quiet --clear "$CI_CACHE/litellm"
    uv pip install --quiet --python "$CI_CACHE/litellm/bin/python" 'litellm[proxy]'
fi

export SMOLITH_TEST_GGUF="$CI_CACHE/smollm2-135m-instruct.gguf"
if [ ! -f "$SMOLITH_TEST_GGUF" ]; then
    uv run --quiet --script scripts/to_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct "$SMOLITH_TEST_GGUF.part"
    mv "$SMOLITH_TEST_GGUF.part" "$SMOLITH_TEST_GGUF"
fi

# Only these programs go on PATH: their folders also hold another Python and other system tools.
mkdir -p "$CI_CACHE/models-bin"
ln -sf "$CI_CACHE/llama/bin/llama-server" "$CI_CACHE/litellm/bin/litellm" "$CI_CACHE/models-bin/"
export PATH="$CI_CACHE/models-bin:$PATH"
