# Peers of the executors' tests: bubblewrap, a Docker engine, the system's Python, a conda Python, Deno and Pyodide.

if ! command -v bwrap >/dev/null || ! command -v dockerd >/dev/null || [ ! -x /usr/bin/python3 ]; then
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends bubblewrap docker.io python3
fi

export SMOLITH_TEST_CONDA="$CI_CACHE/conda-python"
if [ ! -x "$SMOLITH_TEST_CONDA/bin/python" ]; then
    micromamba create --yes --quiet --prefix "$SMOLITH_TEST_CONDA" --channel conda-forge python numpy
fi

if [ ! -x "$CI_CACHE/deno/bin/deno" ]; then
    micromamba create --yes --quiet --prefix "$CI_CACHE/deno" --channel conda-forge deno
fi
mkdir -p "$CI_CACHE/exec-bin"
ln -sf "$CI_CACHE/deno/bin/deno" "$CI_CACHE/exec-bin/"
export PATH="$CI_CACHE/exec-bin:$PATH"

export SMOLITH_PYODIDE="$CI_CACHE/pyodide/node_modules/pyodide"
if [ ! -f "$SMOLITH_PYODIDE/pyodide.mjs" ]; then
    npm install --prefix "$CI_CACHE/pyodide" --no-audit --no-fund --loglevel=error pyodide@314.0.8
fi
