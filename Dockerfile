ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY src src
RUN cargo build --release --locked

FROM ${RUNTIME_IMAGE}
# Public roots, for members whose kubeconfig names no CA.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /src/target/release/fleet-metrics /usr/local/bin/fleet-metrics
USER 65532:65532
EXPOSE 6443 8080
ENTRYPOINT ["/usr/local/bin/fleet-metrics"]
CMD ["serve", "--secure-port=6443"]
