# orphanproof, with the local cluster's programs, Helm and kustomize. It needs BuildKit and Linux x86-64.
#
#   docker build -f ci/Dockerfile -t orphanproof .
#   docker build -f ci/Dockerfile -t orphanproof --build-arg TOOL=prebuilt DIR
#
# DIR holds the program `orphanproof`, and may hold a filled ORPHANPROOF_CACHE as `cache/`.

ARG TOOL=source
# It needs a shell, CA certificates and tar.
ARG BASE=buildpack-deps:bookworm-curl

FROM rust:1.95-bookworm AS source
WORKDIR /source
COPY . .
RUN cargo build --release --locked && install -D target/release/orphanproof /opt/orphanproof/orphanproof

FROM scratch AS prebuilt
COPY . /opt/orphanproof/

FROM ${TOOL} AS tool

FROM ${BASE}
COPY --from=tool /opt/orphanproof /opt/orphanproof
ENV PATH=/opt/orphanproof:/usr/local/bin:/usr/bin:/bin ORPHANPROOF_CACHE=/opt/orphanproof/cache HOME=/tmp
# Commas separate several. By default, the newest that is pinned.
ARG KUBERNETES_VERSION
ARG ORPHANPROOF_CONDA_MIRROR
ARG ORPHANPROOF_KUBERNETES_MIRROR
ARG ORPHANPROOF_ETCD_MIRROR
RUN orphanproof doctor --download ${KUBERNETES_VERSION:+--kubernetes-version "$KUBERNETES_VERSION"} \
    && install -d -o 65532 -g 65532 /project
USER 65532:65532
WORKDIR /project
ENTRYPOINT ["orphanproof"]
CMD ["--help"]
