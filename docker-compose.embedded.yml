# Runs the embedded switch in place of BMv2, so that no image but the lab's own is needed.
# Written by `mrc compose`: run that again rather than edit this file.
#
#   export COMPOSE_FILE=docker-compose.yml:docker-compose.embedded.yml
#   docker compose up --wait

x-embedded: &embedded
  image: ${MRC_IMAGE:-mrc-lab:local}
  platform: linux  # This machine's own architecture, in place of BMv2's.
  pull_policy: never
  environment: {RUN: mrc switch}

x-switch: &switch
  <<: *embedded
  cap_add: [NET_RAW]

services:
  priority-queue-check: *embedded
  lab:
    environment: {MRC_ENGINE: embedded}
  p0-t0-0: *switch
  p0-t0-1: *switch
  p0-t1-0: *switch
  p0-t1-1: *switch
  p1-t0-0: *switch
  p1-t0-1: *switch
  p1-t1-0: *switch
  p1-t1-1: *switch
  ptf-switch:
    <<: *embedded
    entrypoint: [mrc, switch]
  ptf:
    environment: {MRC_ENGINE: embedded}
