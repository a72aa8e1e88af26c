# From the repository's root: docker build -f deploy/Dockerfile -t fgvc-dask .
FROM python:3.14-slim
COPY pyproject.toml README.md LICENSE /src/
COPY fgvc_dask /src/fgvc_dask
RUN pip install --no-cache-dir /src && useradd --uid 1000 --create-home fgvc
COPY deploy/dask.yaml /etc/dask/
ENV NUMBA_CACHE_DIR=/tmp/numba XDG_CACHE_HOME=/tmp/cache
USER 1000
WORKDIR /tmp
CMD ["fgvc-dask", "--help"]
