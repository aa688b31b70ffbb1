# An image that has the kcp manifests in /operator/manifests, such as the Go operator's.
ARG MANIFESTS_FROM=no-manifests

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --locked --release --package platform-mesh-operator \
    && cp target/release/platform-mesh-operator /platform-mesh-operator

FROM build AS no-manifests
RUN mkdir -p /operator/manifests

FROM ${MANIFESTS_FROM} AS manifests

FROM gcr.io/distroless/cc-debian12
COPY --from=manifests --chown=1001:1001 /operator/manifests /operator/manifests
COPY --from=build /platform-mesh-operator /usr/local/bin/platform-mesh-operator
USER 1001:1001
EXPOSE 8090 9090
ENTRYPOINT ["/usr/local/bin/platform-mesh-operator"]
CMD ["operator"]
