# docker build --build-context service=FOLDER -t my-service .
#
# FOLDER holds a config.yaml and the files that it names. docs/deploying.md has the rest.

FROM python:3.14-slim-trixie AS base
# Paddle links libgomp. KubeRay's probes call wget.
RUN apt-get update \
 && apt-get install -y --no-install-recommends libgomp1 wget \
 && rm -rf /var/lib/apt/lists/*
ARG EXTRAS="paddle onnx grpc otel"

FROM base AS build
RUN pip install --no-cache-dir uv
WORKDIR /src
COPY pyproject.toml uv.lock README.md LICENSE ./
COPY gateway gateway
COPY backends backends
COPY plugins plugins
ENV UV_PROJECT_ENVIRONMENT=/opt/tensorgate
RUN uv sync --locked --no-dev --no-editable --no-cache --compile-bytecode \
    $(for extra in $EXTRAS; do echo "--extra=$extra"; done)

# The gateway with no models, for those that are mounted at run time.
FROM base AS gateway
COPY --from=build /opt/tensorgate /opt/tensorgate
RUN useradd --uid 10001 --no-create-home --home-dir /tmp tensorgate \
 && install -d -o tensorgate /var/cache/tensorgate
ENV PATH=/opt/tensorgate/bin:$PATH \
    TENSORGATE_CACHE=/var/cache/tensorgate \
    HF_HOME=/var/cache/tensorgate/huggingface \
    UV_PYTHON_INSTALL_DIR=/var/cache/tensorgate/python \
    UV_NO_CACHE=1
USER 10001
# A mounted Paddle model could not build its environment with no network or no disk to write to.
RUN case " $EXTRAS " in *" paddle "* | *" all "*) tensorgate backends --build paddle ;; esac
EXPOSE 8000

# --build-context replaces this stage.
FROM scratch AS service
COPY deploy/service /

FROM gateway
COPY --from=service --chown=10001 / /srv/service
# Builds each model's environment and downloads its files, so that the container needs no network.
# The real key is given at run time.
RUN TENSORGATE_KEY=only-for-this-check tensorgate check /srv/service/config.yaml
HEALTHCHECK --start-period=5m CMD ["wget", "-q", "-O", "/dev/null", "http://127.0.0.1:8000/health/ready"]
CMD ["tensorgate", "serve", "/srv/service/config.yaml", "--host", "0.0.0.0"]
