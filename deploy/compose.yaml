# The API, a Dask scheduler and workers on one host. See docs/deployment.md.
name: xpool

x-common: &common
  image: ${XPOOL_IMAGE:-xpool:local}
  # Workers exit with status 0 when their scheduler dies, so on-failure would leave them down.
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    keys: {condition: service_completed_successfully}

# Whoever Dask admits can run code, and the host's users reach every container's ports.
x-tls: &tls
  DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /tls/ca.crt
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY: /tls/tls.key
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY: /tls/tls.key
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY: /tls/tls.key

services:
  # Makes the key that the other three share, unless it is there, and exits.
  keys:
    <<: *common
    command: [python, -m, xpool.execution.cluster.keys, /tls]
    depends_on: {}
    restart: "no"
    network_mode: none
    healthcheck:
      disable: true
    volumes: ["tls:/tls", /tmp]

  api:
    <<: *common
    build: ..
    command: [xpool, serve]
    environment:
      <<: *tls
      XPOOL_TOKEN: ${XPOOL_TOKEN:?set it to a secret, such as the output of openssl rand -hex 32}
      XPOOL_SCHEDULER: tls://scheduler:8786
      XPOOL_STORE: /store
      # docker compose exec api xpool users add NAME
      XPOOL_USERS: /state/users
      XPOOL_READ_ONLY:
      XPOOL_MAX_USER_BYTES:
      XPOOL_RETENTION:
      XPOOL_ROOT_PATH:
    ports: ["${XPOOL_PUBLISH:-127.0.0.1:8000}:8000"]
    volumes: ["${XPOOL_DATA_VOLUME:-data}:/data", "store:/store", "state:/state", "tls:/tls:ro", /tmp]
    mem_limit: 2GiB

  scheduler:
    <<: *common
    command:
      - dask
      - scheduler
      - --host=scheduler
      - --port=8786
      - --dashboard-address=0.0.0.0:8787
      - --preload=xpool.execution.cluster.guard
    environment:
      <<: *tls
      # A worker that is silent for this long is dropped, and its blocks run elsewhere.
      DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL: 30s
    healthcheck:
      test: [CMD, xpool-probe, "8787"]
    volumes: ["tls:/tls:ro", /tmp]
    mem_limit: 1GiB

  worker:
    <<: *common
    command:
      - dask
      - worker
      - --nthreads=1
      - --memory-limit=${XPOOL_WORKER_MEMORY:-2GiB}
      - --death-timeout=60
      - --no-dashboard
      - --dashboard-address=0.0.0.0:8790
      - --preload=xpool.execution.cluster.guard
    environment:
      <<: *tls
      DASK_SCHEDULER_ADDRESS: tls://scheduler:8786
    healthcheck:
      test: [CMD, xpool-probe, "8790"]
    volumes: ["${XPOOL_DATA_VOLUME:-data}:/data", "store:/store", "tls:/tls:ro", /tmp]
    mem_limit: ${XPOOL_WORKER_MEMORY:-2GiB}
    deploy:
      replicas: 2

volumes:
  data:
  store:
  state:
  tls:
