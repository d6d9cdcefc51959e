# From source:           docker build -t bumper .
# From a static binary:  docker build -t bumper --target prebuilt -f Dockerfile DIR    (DIR holds `bumper`)

# `make dist` builds the image without Docker, and reads USER, ENTRYPOINT and CMD from here.
FROM scratch AS base
# A number, so that the kubelet can check runAsNonRoot without an /etc/passwd.
USER 65532:65532
ENTRYPOINT ["/bumper"]
CMD ["run"]

# Before `build`, so that even a builder that runs every earlier stage pulls nothing for it.
FROM base AS prebuilt
COPY --chmod=755 bumper /bumper

FROM rust:1.95 AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY src src
# `bumper check --values` has the chart's schema compiled in.
COPY manifests/chart/values.schema.json manifests/chart/
# The image has no libc. Naming the target keeps the flag off proc macros, which cannot be static.
RUN target=$(rustc --print host-tuple) \
    && RUSTFLAGS='-C target-feature=+crt-static' cargo build --release --locked --target "$target" \
    && cp "target/$target/release/bumper" /bumper

FROM base
COPY --from=build /bumper /bumper
