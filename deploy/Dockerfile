# A worker. From the repository's root: docker build -f deploy/Dockerfile -t smolith-worker .

FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv
RUN python3 -m venv /tools && /tools/bin/pip install 'maturin>=1.9,<2'
WORKDIR /source
COPY Cargo.toml Cargo.lock pyproject.toml LICENSE README.md ./
COPY crates crates
COPY python python
RUN /tools/bin/maturin build --release --locked --out /wheels

FROM python:3.12-slim-bookworm
# Add the packages that your tools and the agents' code import.
RUN --mount=from=build,source=/wheels,target=/wheels \
    pip install --no-cache-dir "$(ls /wheels/*.whl)[temporal]"
RUN useradd --create-home smolith
USER smolith
WORKDIR /app
COPY deploy/my_agents.py .
ENTRYPOINT ["smolith"]
CMD ["worker", "my_agents.py"]
