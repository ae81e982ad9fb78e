# Peers of tests/tools: a speech synthesiser, and the reference MCP servers from npm.

if ! command -v espeak-ng >/dev/null; then
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends espeak-ng
fi

if [ ! -x "$CI_CACHE/mcp/node_modules/.bin/mcp-server-filesystem" ]; then
    npm install --prefix "$CI_CACHE/mcp" --no-audit --no-fund --loglevel=error \
        @modelcontextprotocol/server-everything@2026.8.31 @modelcontextprotocol/server-filesystem@2026.8.31
fi
export PATH="$CI_CACHE/mcp/node_modules/.bin:$PATH"
