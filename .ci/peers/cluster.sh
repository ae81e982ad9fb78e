# Peers of the journal's and the cluster's tests: PostgreSQL, Temporal's dev server, and Compose to check its file.

# Debian's, because a test run as root starts it as another user, who cannot read the cache.
if ! ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends postgresql openssl
fi

if [ ! -x "$CI_CACHE/temporal/bin/temporal" ]; then
    micromamba create -q -y -p "$CI_CACHE/temporal" -c conda-forge temporalio-cli docker-compose
fi
mkdir -p "$CI_CACHE/cluster-bin"
ln -sf "$CI_CACHE/temporal/bin/temporal" "$CI_CACHE/temporal/bin/docker-compose" "$CI_CACHE/cluster-bin"
export PATH="$CI_CACHE/cluster-bin:$PATH"
