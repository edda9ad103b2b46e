# The runner alone; add a config and plugins in /app. See docs/operating.md.
# Untested: this file has never been built.
#
#   docker build --file packaging/Dockerfile --tag jobwick .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release --package jobwick

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home jobwick \
    && install --directory --owner jobwick --mode 700 /app/.jobwick
COPY --from=build /src/target/release/jobwick /usr/local/bin/jobwick
USER 10001
WORKDIR /app
ENTRYPOINT ["jobwick"]
CMD ["work"]
