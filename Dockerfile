# The gateway, for a server. docs/install.md says how to build it with an agent, and how to run it.
FROM python:3.15-slim-trixie AS base
# Node.js needs libatomic1.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git libatomic1 procps tini \
    && rm -rf /var/lib/apt/lists/*

FROM base AS build
COPY . /src
# Extras, such as nats,a2a.
ARG EXTRAS=""
RUN python3 -m venv /opt/tieline \
    && /opt/tieline/bin/pip install --no-cache-dir --constraint /src/constraints.txt "/src${EXTRAS:+[$EXTRAS]}"

FROM base
COPY --from=node:26-trixie-slim /usr/local /usr/local
# The agent's npm packages, with spaces between them.
ARG AGENT_PACKAGES=""
RUN if [ -n "$AGENT_PACKAGES" ]; then npm install --global $AGENT_PACKAGES && rm -rf /root/.npm; fi
COPY --from=build /opt/tieline /opt/tieline
# Give it the id of whoever owns the folder that you mount at /work.
ARG UID=1000
RUN useradd --create-home --uid "$UID" tieline \
    && install --directory --owner tieline /work \
    && ln --symbolic /opt/tieline/bin/tieline /usr/local/bin/tieline

USER tieline
WORKDIR /work
# The user's whole home, so that the agent's login and sessions last as ~/.tieline does.
VOLUME /home/tieline
HEALTHCHECK --start-period=60s CMD ["tieline", "status"]
# Agents' commands leave orphans, which an init must reap.
ENTRYPOINT ["tini", "--", "tieline"]
CMD ["run"]
