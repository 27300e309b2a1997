# Nothing here names an architecture, so it builds for amd64 and arm64 alike.
ARG BUILD_IMAGE=rust:1.95-bookworm
# For a shell, or to add credential plugins: debian:bookworm-slim, which has the build image's C library.
ARG RUNTIME_IMAGE=scratch

FROM ${BUILD_IMAGE} AS build
ARG PROFILE=release
WORKDIR /src
# The dependencies alone, in a layer that lasts until the lock file changes.
COPY Cargo.toml Cargo.lock ./
# Cargo wants the source of each benchmark that is declared, even if it builds none.
RUN sed -i '/^\[\[bench\]\]/,/^$/d' Cargo.toml \
    && mkdir src && touch src/lib.rs && echo 'fn main() {}' >src/main.rs \
    && cargo build --locked --profile "$PROFILE" --bin fleet-metrics
COPY build.rs ./
COPY apiservice/member apiservice/member
COPY src src
# For --version, since the repository is not copied: --build-arg FLEET_METRICS_COMMIT=$(git rev-parse HEAD)
ARG FLEET_METRICS_COMMIT=
# Cargo goes by modification times, and the sources may be older than the empty ones above.
RUN touch src/lib.rs src/main.rs && cargo build --locked --profile "$PROFILE" --bin fleet-metrics
# The whole image: the binary, the libraries that it loads, and public roots for members that name no CA.
RUN install -D target/*/fleet-metrics /image/usr/local/bin/fleet-metrics \
    && for library in $(ldd /image/usr/local/bin/fleet-metrics | grep -o '/lib[^ ]*'); do \
         install -D "$library" "/image/usr$library" || exit; \
       done \
    && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
    && echo 'hosts: files dns' >/image/etc/nsswitch.conf \
    && install -d -m 1777 /image/tmp \
    && mkdir -p /image/usr/bin /image/usr/lib64 /karmada/usr/bin \
    && ln -s usr/bin usr/lib usr/lib64 /image \
    && ln -s /usr/local/bin/fleet-metrics /karmada/usr/bin/karmada-metrics-adapter

FROM ${RUNTIME_IMAGE} AS runtime
COPY --from=build /image/ /
ENV PATH=/usr/local/bin:/usr/bin

# In place of Karmada's adapter, whose installers fix the command's path and expect port 443.
FROM runtime AS karmada
COPY --from=build /karmada/ /
USER 0:0
EXPOSE 443 8080
ENTRYPOINT ["/bin/karmada-metrics-adapter"]

FROM runtime
USER 65532:65532
EXPOSE 6443 8080
ENTRYPOINT ["/usr/local/bin/fleet-metrics"]
CMD ["serve", "--secure-port=6443"]
