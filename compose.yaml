# See docs/operating.md. Name one service: docker compose up -d nvidia, amd or cpu.
x-inhouse: &inhouse
  build:
    context: .
    dockerfile: Containerfile
  image: localhost/inhouse
  init: true
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: ["/tmp:exec", "/home/inhouse:exec,uid=10001"]
  volumes: ["data:/data"]
  ports: ["127.0.0.1:8765:8765"]
  environment:
    INHOUSE_API_KEY: "${INHOUSE_API_KEY:?Set it, for example to the output of openssl rand -hex 24}"
    INHOUSE_CONSOLE_KEY: "${INHOUSE_CONSOLE_KEY:-}"
    INHOUSE_MODEL: "${INHOUSE_MODEL:-}"
    INHOUSE_OFFLINE: "true"

services:
  cpu:
    <<: *inhouse
    profiles: [cpu]

  nvidia:
    <<: *inhouse
    profiles: [nvidia]
    shm_size: 8gb
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

  amd:
    <<: *inhouse
    profiles: [amd]
    devices: [/dev/kfd, /dev/dri]
    group_add: ["${RENDER_GID:-video}"]

volumes:
  data:
