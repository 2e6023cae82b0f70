FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package pod-syncer --bin pod-syncer
# The image is the binary, the C libraries that it links, and the public CAs
# for a kubeconfig that names none.
RUN install -D target/release/pod-syncer /image/usr/local/bin/pod-syncer \
    && ldd target/release/pod-syncer | grep -o '/[^ ]*' | xargs cp --parents --dereference -t /image \
    && cp --parents /etc/ssl/certs/ca-certificates.crt /image

FROM scratch
LABEL org.opencontainers.image.title="pod-syncer" \
      org.opencontainers.image.description="Mirrors pods and nodes between a virtual Kubernetes cluster and its host" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /image /
ENV PATH=/usr/local/bin
USER 65532:65532
EXPOSE 9090
ENTRYPOINT ["/usr/local/bin/pod-syncer"]
CMD ["run"]
