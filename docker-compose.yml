# An MRC fabric of 2 planes, 8 switches and 4 hosts.
# Written by `mrc compose`: run that again rather than edit this file.
#
#   docker compose up --wait
#   docker compose logs console
#   docker compose run --rm demo
#   docker compose exec lab mrc status
#   docker compose run --rm ptf
#   docker compose down
#
# For the embedded switch in place of BMv2, see docker-compose.embedded.yml.

x-confined: &confined
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

x-ours: &ours
  image: ${MRC_IMAGE:-mrc-lab:local}
  pull_policy: never

x-build: &build
  context: '.'
  network: ${MRC_BUILD_NETWORK:-default}
  args:
    BUILD_IMAGE: ${MRC_BUILD_IMAGE:-python:3.12-bookworm}
    PYTHON_IMAGE: ${MRC_PYTHON_IMAGE:-python:3.12-slim-bookworm}

x-bmv2: &bmv2
  image: ${MRC_BMV2_IMAGE:-p4lang/behavioral-model:latest}
  platform: ${MRC_BMV2_PLATFORM:-linux/amd64}  # p4lang builds no other.

# The lab's sockets are in its /dev/shm rather than a volume, which `down` would leave behind.
x-state: &state
  MRC_STATE_DIR: /dev/shm/mrc
  MRC_LAB: compose

x-member: &member
  <<: *confined
  network_mode: service:lab
  ipc: service:lab

x-node: &node
  <<: *member
  depends_on:
    lab: {condition: service_started, restart: true}
  restart: on-failure
  entrypoint:
    - sh
    - -c
    - |
      # Runs `$$RUN ARGUMENTS...` as the node NAME, and obeys the orders of the lab service.
      node=$$MRC_STATE_DIR/$$MRC_LAB/$$1
      shift
      trap 'exit 0' INT TERM
      until [ -p "$$node.orders" ]; do sleep 0.1; done
      exec 3<"$$node.orders"

      await() {  # Fails once the lab service has gone.
        while read -r order <&3; do
          [ "$$order" = "$$1" ] && return
          [ "$$order" = times ] || continue
          grep -sH . /proc/uptime /proc/"$$process"/task/*/schedstat >"$$node.new"
          mv "$$node.new" "$$node.times"
        done
        return 1
      }

      while true; do
        if [ -e "$$node.off" ]; then await on && continue || break; fi
        $$RUN "$$@" &
        process=$$!
        (await off; obeyed=$$?; kill -USR1 $$process; exit $$obeyed) &
        wait $$process 2>/dev/null
        status=$$?
        [ $$status -gt 128 ] && [ "$$(kill -l $$status)" = USR1 ] || exit $$status
        wait $$! || break
      done

      # Docker gives up on a restart if the network to join is not back yet, so allow it time.
      echo "the lab service has gone, and its links with it; restarting in 5 s" >&2
      sleep 5 & wait $$!
      exit 1
    - node

x-switch: &switch
  <<: [*node, *bmv2]
  cap_add: [NET_RAW]
  environment: {<<: *state, RUN: simple_switch_grpc}

x-python: &python
  <<: [*node, *ours]
  environment: {<<: *state, RUN: python -Pm mrc_lab.compose}

x-host: &host
  <<: *python
  cap_add: [NET_RAW]

services:
  # Ends at once, and the lab starts only if it ends well.
  priority-queue-check:
    <<: [*confined, *bmv2]
    network_mode: none
    environment: {RUN: simple_switch_grpc}
    entrypoint:
      - sh
      - -c
      - |
        $$RUN --help | grep -q -e --priority-queues && exit
        echo "This image has no simple_switch_grpc with priority queues."
        echo "Pull a newer one, or run the embedded switch:"
        echo "  docker compose -f docker-compose.yml -f docker-compose.embedded.yml up --wait"
        exit 1

  # Owns the veth pairs, in a network namespace with no way in or out. It becomes healthy when
  # every switch is filled and every agent answers.
  lab:
    <<: [*confined, *ours]
    build: *build
    network_mode: none
    ipc: shareable
    cap_add: [NET_ADMIN, NET_RAW, DAC_OVERRIDE]  # Links; capture; writing to your folder.
    sysctls: {net.ipv6.conf.default.disable_ipv6: 1}  # Or neighbour discovery crosses the lab.
    depends_on:
      priority-queue-check: {condition: service_completed_successfully}
    restart: on-failure
    environment: {<<: *state, MRC_ENGINE: bmv2}
    volumes: &folders ["./files:/files"]
    entrypoint: [python, -Pm, mrc_lab.compose, lab]
    command:
      - '{"format": 1, "planes": 2, "t0_per_plane": 2, "t1_per_plane": 2, "hosts_per_t0": 2, "link_rate": "2000000b/s", "mtu": 4096, "trimming": {"enabled": true, "size": 256, "queue": 4, "classes": ["trimmable", "trimmable_retx"], "rewrite_length": true, "max_share": "50%", "ports": [], "opt_out": []}, "ecn": {"enabled": true}, "udp_port": 4791, "dscp": {"no_trim": 0, "trimmable": 26, "trimmable_retx": 28, "trimmed": 32, "trimmed_lasthop": 34, "control": 48}, "entries": [], "external": {}}'
    healthcheck:
      test: [CMD, python, -Pm, mrc_lab.compose.health]
      interval: 3s
      timeout: 10s
      retries: 5
      start_period: 84s

  controller:
    <<: *python
    command: controller controller

  # The only way in. It is outside the lab's namespace, and reaches the lab by its Unix sockets.
  console:
    <<: [*confined, *ours]
    ipc: service:lab
    ports: ["127.0.0.1:${MRC_CONSOLE_PORT:-8791}:${MRC_CONSOLE_PORT:-8791}"]
    depends_on:
      lab: {condition: service_started, restart: true}
    restart: on-failure
    environment: *state
    entrypoint: [python, -Pm, mrc_lab.compose, console]
    command: ["${MRC_CONSOLE_PORT:-8791}"]

  h0:
    <<: *host
    command: h0 host h0

  h1:
    <<: *host
    command: h1 host h1

  h2:
    <<: *host
    command: h2 host h2

  h3:
    <<: *host
    command: h3 host h3

  p0-t0-0:
    <<: *switch
    command: >-
      p0-t0-0 --no-p4 --device-id 1 --thrift-port 19090 --log-console --log-level warn
      --notifications-addr inproc://notifications -i 1@p0-t0-0_1 -i 2@p0-t0-0_2 -i 3@p0-t0-0_3 -i
      4@p0-t0-0_4 -- --grpc-server-addr 127.0.0.1:9559 --priority-queues 16 --drop-port 511

  p0-t0-1:
    <<: *switch
    command: >-
      p0-t0-1 --no-p4 --device-id 1 --thrift-port 19091 --log-console --log-level warn
      --notifications-addr inproc://notifications -i 1@p0-t0-1_1 -i 2@p0-t0-1_2 -i 3@p0-t0-1_3 -i
      4@p0-t0-1_4 -- --grpc-server-addr 127.0.0.1:9560 --priority-queues 16 --drop-port 511

  p0-t1-0:
    <<: *switch
    command: >-
      p0-t1-0 --no-p4 --device-id 1 --thrift-port 19092 --log-console --log-level warn
      --notifications-addr inproc://notifications -i 1@p0-t1-0_1 -i 2@p0-t1-0_2 --
      --grpc-server-addr 127.0.0.1:9561 --priority-queues 16 --drop-port 511

  p0-t1-1:
    <<: *switch
    command: >-
      p0-t1-1 --no-p4 --device-id 1 --thrift-port 19093 --log-console --log-level warn
      --notifications-addr inproc://notifications -i 1@p0-t1-1_1 -i 2@p0-t1-1_2 --
      --grpc-server-addr 127.0.0.1:9562 --priority-queues 16 --drop-port 511

  p1-t0-0:
    <<: *switch
    command: >-
      p1-t0-0 --no-p4 --device-id 1 --thrift-port 19094 --log-console --log-level warn
      --notifications-addr inproc://notifications -i 1@p1-t0-0_1 -i 2@p1-t0-0_2 -i 3@p1-t0-0_3 -i
      4@p1-t0-0_4 -- --grpc-server-addr 127.0.0.1:9563 --priority-queues 16 --drop-port 511

  p1-t0-1:
    <<: *switch
    command: >-
      p1-t0-1 --no-p4 --device-id 1 --thrift-port 19095 --log-console --log-level warn
      --notifications-addr inproc://notifications -i 1@p1-t0-1_1 -i 2@p1-t0-1_2 -i 3@p1-t0-1_3 -i
      4@p1-t0-1_4 -- --grpc-server-addr 127.0.0.1:9564 --priority-queues 16 --drop-port 511

  p1-t1-0:
    <<: *switch
    command: >-
      p1-t1-0 --no-p4 --device-id 1 --thrift-port 19096 --log-console --log-level warn
      --notifications-addr inproc://notifications -i 1@p1-t1-0_1 -i 2@p1-t1-0_2 --
      --grpc-server-addr 127.0.0.1:9565 --priority-queues 16 --drop-port 511

  p1-t1-1:
    <<: *switch
    command: >-
      p1-t1-1 --no-p4 --device-id 1 --thrift-port 19097 --log-console --log-level warn
      --notifications-addr inproc://notifications -i 1@p1-t1-1_1 -i 2@p1-t1-1_2 --
      --grpc-server-addr 127.0.0.1:9566 --priority-queues 16 --drop-port 511

  demo:
    <<: [*member, *ours]
    profiles: [tools]
    init: true
    cap_add: [DAC_OVERRIDE]
    depends_on:
      lab: {condition: service_healthy}
      controller: {condition: service_started}
      h0: {condition: service_started}
      h1: {condition: service_started}
      h2: {condition: service_started}
      h3: {condition: service_started}
      p0-t0-0: {condition: service_started}
      p0-t0-1: {condition: service_started}
      p0-t1-0: {condition: service_started}
      p0-t1-1: {condition: service_started}
      p1-t0-0: {condition: service_started}
      p1-t0-1: {condition: service_started}
      p1-t1-0: {condition: service_started}
      p1-t1-1: {condition: service_started}
    environment: *state
    volumes: *folders
    entrypoint: [mrc, demo]

  # Outside the fabric and its namespace. In no profile, or `down` would pass it over.
  ptf-switch:
    <<: [*confined, *bmv2]
    network_mode: none
    ipc: shareable
    depends_on:
      priority-queue-check: {condition: service_completed_successfully}
    init: true
    entrypoint: [simple_switch_grpc]
    command: >-
      --no-p4 --device-id 1 --thrift-port 9090 --log-console --log-level warn --notifications-addr
      inproc://notifications --packet-in ipc:///dev/shm/ports -- --grpc-server-addr 127.0.0.1:9559
      --priority-queues 16 --drop-port 511

  ptf:
    <<: [*confined, *ours]
    build: *build
    profiles: [tools]
    network_mode: service:ptf-switch
    ipc: service:ptf-switch
    init: true
    cap_add: [DAC_OVERRIDE]
    environment: {MRC_ENGINE: bmv2}
    volumes: *folders
    entrypoint: [python, -Pm, mrc_lab.compose, ptf]
