# An image that has the kcp manifests in /operator/manifests, such as the Go operator's.
ARG MANIFESTS_FROM=build
# An image that has /usr/local/bin/tofu.
ARG OPENTOFU_FROM=ghcr.io/opentofu/opentofu:1.12.6-minimal

FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --locked --release --package platform-mesh-operator \
    && cp target/release/platform-mesh-operator /platform-mesh-operator \
    && mkdir -p /operator/manifests

FROM ${MANIFESTS_FROM} AS manifests

FROM ${OPENTOFU_FROM} AS opentofu

# `--target runner`: the image of Modules' Jobs. Provisioners need a shell, and module sources git.
FROM debian:trixie-slim AS runner
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1001 --no-create-home --home-dir /tmp runner
COPY --from=opentofu /usr/local/bin/tofu /usr/local/bin/tofu
COPY --from=build /platform-mesh-operator /usr/local/bin/platform-mesh-operator
USER 1001:1001
ENTRYPOINT ["/usr/local/bin/platform-mesh-operator"]

FROM gcr.io/distroless/cc-debian13
COPY --from=manifests --chown=1001:1001 /operator/manifests /operator/manifests
COPY --from=build /platform-mesh-operator /usr/local/bin/platform-mesh-operator
USER 1001:1001
EXPOSE 8090 9090
ENTRYPOINT ["/usr/local/bin/platform-mesh-operator"]
CMD ["operator"]
