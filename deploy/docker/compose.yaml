# The demo in real time, in three containers on a network of their own. No port is published.
#   docker compose run --rm keys
#   docker compose up --exit-code-from plant
x-process: &process
  image: lossyloop
  build:
    context: ../..
    dockerfile: deploy/docker/Dockerfile
  init: true
  volumes:
    - keys:/keys:ro
    - runs:/data

services:
  keys:
    <<: *process
    profiles: [setup]
    command: [keys, /keys]
    volumes:
      - keys:/keys
  channel:
    <<: *process
    command: [channel, demo, --rate, "200", --address, "tcp://*:5570", --keys, /keys]
    restart: unless-stopped
  controller:
    <<: *process
    command: [controller, demo, --address, "tcp://channel:5570", --keys, /keys]
    restart: unless-stopped
  plant:
    <<: *process
    command: [plant, demo, --rate, "200", --address, "tcp://channel:5570", --keys, /keys]
    stop_signal: SIGINT
    restart: "no"  # a trip stays until a person starts the plant again

volumes:
  keys:
  runs:
