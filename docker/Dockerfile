# Two targets, `cpu` (the default) and `cuda`. docs/docker.md says how to build and run them.
ARG BASE=python:3.14-slim-trixie

# The script leaves apt's lists in place, and the build finds Caffe's source through them.
FROM ${BASE} AS toolchain
COPY engine/install_system_packages.sh /tmp/
RUN /tmp/install_system_packages.sh
WORKDIR /src
COPY . .

FROM toolchain AS cpu-build
ARG JOBS
RUN --mount=type=cache,id=c2dan,target=/root/.cache docker/install.sh /opt/c2dan

FROM toolchain AS cuda-build
ARG JOBS
ARG CUDAARCHS
RUN --mount=type=cache,id=c2dan,target=/root/.cache C2DAN_CUDA=1 docker/install.sh /opt/c2dan

# Any user id can run it: HOME and /work need no entry in /etc/passwd.
FROM ${BASE} AS runtime
RUN useradd --uid 1000 --home-dir /tmp --no-create-home c2dan && install -d -m 1777 /work
COPY docker/entrypoint.sh /usr/local/bin/entrypoint
ENV PATH=/opt/c2dan/bin:$PATH HOME=/tmp C2DAN_CACHE=/work/.c2dan_cache
WORKDIR /work
USER 1000:1000
ENTRYPOINT ["entrypoint"]
CMD ["c2dan", "demo"]

# CUDA's libraries are in the environment. The container runtime brings the host's driver.
FROM runtime AS cuda
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=cuda-build /opt/c2dan /opt/c2dan

FROM runtime AS cpu
COPY --from=cpu-build /opt/c2dan /opt/c2dan
