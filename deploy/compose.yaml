# For a Linux host that runs Hermes. Put an env file in ./config/env, then:
#   HERMES_HOME=$HOME/.hermes HERMES_USER=$(id -u):$(id -g) docker compose up -d
services:
  hermes-mcp:
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [start, --env-file, /config/env, --home, "${HERMES_HOME:?set it to the folder of Hermes}"]
    user: ${HERMES_USER:?set it to the uid and gid of Hermes}
    # The gateway and the dashboard listen on the host's loopback.
    network_mode: host
    volumes:
      # At the same path, by which the dashboard is known to serve this home.
      - ${HERMES_HOME}:${HERMES_HOME}
      - ./config:/config:ro
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 20s
    restart: unless-stopped
