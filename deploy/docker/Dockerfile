# From the root of the repository: docker build -f deploy/docker/Dockerfile -t ustat-dask .
FROM python:3.12-slim
COPY pyproject.toml README.md /src/
COPY ustat_dask /src/ustat_dask
RUN pip install --no-cache-dir "/src[netcdf]" s3fs bokeh
RUN useradd --create-home --uid 1000 ustat
USER 1000
WORKDIR /home/ustat
# Machine code suits only the kind of processor that built the image. Any other compiles its own.
RUN ustat warm
CMD ["ustat", "--help"]
