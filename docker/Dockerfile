# lostwrite with MongoDB, MySQL and PostgreSQL. From the top of the repository:
#
#   docker build --file docker/Dockerfile --tag lostwrite .
#   docker run --rm --user "$(id -u):$(id -g)" --volume "$PWD/reports:/work/reports" lostwrite

# BASE_IMAGE is Debian or Ubuntu, with a C library at least as new as RUST_IMAGE's.
ARG BASE_IMAGE=debian:bookworm-slim
ARG RUST_IMAGE=rust:1.95-bookworm
ARG MICROMAMBA_IMAGE=mambaorg/micromamba:2.9.0

FROM ${MICROMAMBA_IMAGE} AS micromamba

FROM ${BASE_IMAGE} AS base
# PostgreSQL refuses a user id that has no name, so libnss-unknown names whichever `--user` gives.
# tini reaps the children of a server that a fault has killed.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates libnss-unknown tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 1000 --non-unique --user-group --home-dir /tmp lostwrite \
 && install --directory --owner lostwrite --group lostwrite /work /work/reports
ENV HOME=/tmp
WORKDIR /work
ENTRYPOINT ["tini", "-s", "--", "lostwrite"]
CMD ["run", "nightly"]

FROM base AS servers
ARG MONGODB_VERSION=8.0
ARG MYSQL_VERSION=9
ARG POSTGRES_VERSION=18
# It stays in the image, for `--db NAME@VERSION` to fetch other versions with.
COPY --from=micromamba /bin/micromamba /usr/local/bin/
# Each server has its own prefix, because they need different versions of the same libraries.
RUN set -eu; \
    add() { \
        micromamba create --quiet --yes --override-channels --channel conda-forge \
            --root-prefix /tmp/micromamba --prefix "/opt/$1" "$2"; \
        ln -s "/opt/$1/bin/$1" /usr/local/bin/; \
        "$1" --version; \
    }; \
    add mongod "mongodb=${MONGODB_VERSION}"; \
    add mysqld "mysql-server=${MYSQL_VERSION}"; \
    add postgres "postgresql=${POSTGRES_VERSION}"; \
    find /tmp -mindepth 1 -delete

FROM ${RUST_IMAGE} AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,id=lostwrite-target,target=/src/target,sharing=locked \
    cargo install --locked --path . --root /out

# lostwrite alone, for servers that run elsewhere.
FROM base AS client
COPY --from=build /out/bin/lostwrite /usr/local/bin/
USER 1000:1000

FROM servers
COPY --from=build /out/bin/lostwrite /usr/local/bin/
USER 1000:1000
