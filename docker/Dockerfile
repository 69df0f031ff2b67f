# From the repository's root: docker build -f docker/Dockerfile -t logwake .

# This image has the C and C++ compilers, make, pkg-config and OpenSSL's headers.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
# Cargo reads no manifest whose benchmarks or tests are missing.
COPY benches benches
COPY tests tests
COPY src src
RUN cargo build --release --locked && strip target/release/logwake

FROM node:22-bookworm-slim AS duckdb
WORKDIR /duckdb
RUN npm pack "@duckdb/node-bindings-linux-$(node -p process.arch)@2.0.0-r.1" \
    && tar -xzf ./*.tgz package/libduckdb.so package/LICENSE

FROM debian:bookworm-slim
# libstdc++6 is for DuckDB, and openssh-client for sftp://. Debian drops the versions that a fix replaces.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates libssl3 libstdc++6 openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 logwake \
    && useradd --uid 10001 --gid 10001 --home-dir /data --no-create-home --no-log-init logwake \
    && install -d -o logwake -g logwake /data \
    && install -m 644 -o logwake -g logwake /dev/null /data/logwake.toml
COPY --from=build /source/target/release/logwake /usr/local/bin/
COPY --from=duckdb /duckdb/package/libduckdb.so /usr/local/bin/
COPY --from=duckdb /duckdb/package/LICENSE /usr/local/share/doc/logwake/LICENSE.duckdb

# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
ENV HOME=/data LOGWAKE_LISTEN=0.0.0.0:8470
WORKDIR /data
# A library that the binary lacks fails the build here.
RUN ["logwake", "--version"]
VOLUME /data
EXPOSE 8470
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s CMD ["logwake", "health"]
ENTRYPOINT ["logwake"]
CMD ["serve", "--config", "/data/logwake.toml"]
