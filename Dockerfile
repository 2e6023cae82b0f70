FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Linked statically, it holds only the parts of the C library that it calls.
RUN cargo rustc --release --locked --package pod-syncer --bin pod-syncer -- -C target-feature=+crt-static
# The public CAs are for a kubeconfig that names none.
RUN install -D target/release/pod-syncer /image/usr/local/bin/pod-syncer \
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
