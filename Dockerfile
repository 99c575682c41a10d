# One image for the API (the default command), `dask scheduler` and `dask worker`.
# The base may be any Debian or Ubuntu whose python3 is 3.11 or later.
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BASE_IMAGE} AS python
# Debian drops a package's old version when it fixes one, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 tini tzdata \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/*

FROM python AS build
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-venv \
    && rm -rf /var/lib/apt/lists/*
# With SSL_CERT_FILE, uv trusts the authorities that the base image does.
# A layer rounds its files' times, which would make bytecode that depends on them stale.
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    PYC_INVALIDATION_MODE=UNCHECKED_HASH \
    UV_COMPILE_BYTECODE=1 \
    UV_NO_CACHE=1 \
    UV_PROJECT_ENVIRONMENT=/opt/xpool \
    UV_PYTHON=/usr/bin/python3
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv==0.13.15
WORKDIR /source
# The dependencies come first, so that a change of the code leaves their layer alone.
ARG EXTRA=""
COPY pyproject.toml uv.lock ./
RUN /opt/uv/bin/uv sync --frozen --no-dev --no-install-project ${EXTRA:+--extra="$EXTRA"}
COPY README.md deploy/image/compile_kernels.py ./
COPY kernels kernels
COPY service service
RUN /opt/uv/bin/uv sync --frozen --no-dev --no-editable --inexact \
    && NUMBA_CACHE_DIR=/opt/xpool/kernels /opt/xpool/bin/python compile_kernels.py \
    && chmod -R a+rX,go-w /opt/xpool

FROM python
RUN groupadd --gid 10001 xpool \
    && useradd --uid 10001 --gid xpool --home-dir /tmp --no-create-home --no-log-init xpool \
    && install --directory --owner xpool --group xpool --mode 775 /data /state /store /tls
COPY --from=build /opt/xpool /opt/xpool
COPY --chmod=755 deploy/image/xpool-entrypoint deploy/image/xpool-probe /usr/local/bin/
ENV PATH=/opt/xpool/bin:/usr/local/bin:/usr/bin:/bin \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/kernels \
    PYTHONSAFEPATH=1 \
    PYTHONUNBUFFERED=1 \
    XPOOL_HOST=0.0.0.0 \
    XPOOL_PORT=8000 \
    XPOOL_DATA=/data \
    XPOOL_STATE=/state
USER 10001:10001
WORKDIR /data
VOLUME ["/data", "/state"]
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=10s --start-period=60s CMD ["xpool-probe"]
ENTRYPOINT ["tini", "-s", "--", "xpool-entrypoint"]
CMD ["xpool", "serve"]
