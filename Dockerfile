# The lab's own image: hosts, controller, embedded switch, PTF and the mrc command.
# Both bases need the same Python, 3.11 or newer, at the same path.
ARG BUILD_IMAGE=python:3.12-bookworm
ARG PYTHON_IMAGE=python:3.12-slim-bookworm

# The per-packet modules, the P4's C and PTF's netifaces all need a C compiler.
FROM ${BUILD_IMAGE} AS build
RUN python3 -m venv /opt/mrc
WORKDIR /src
# Dependencies first, so that a change to the source does not fetch them again.
COPY pyproject.toml .
RUN python3 -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" >/tmp/requirements.txt \
    && /opt/mrc/bin/pip install --no-cache-dir --requirement /tmp/requirements.txt
COPY . .
RUN /opt/mrc/bin/pip install --no-cache-dir --no-deps .
# The final image has no compiler, so the fabric's program is compiled here, by its first use.
RUN MRC_CACHE_DIR=/opt/mrc/cache /opt/mrc/bin/mrc doctor && chmod -R a+rX /opt/mrc/cache

FROM ${PYTHON_IMAGE}
COPY --from=build /opt/mrc /opt/mrc
ENV PATH=/opt/mrc/bin:$PATH MRC_CACHE_DIR=/opt/mrc/cache
WORKDIR /files
CMD ["mrc", "--help"]
