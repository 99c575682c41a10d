# On top of compose.yaml: mutual TLS between the API, the scheduler and the workers.
x-tls: &tls
  DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /tls/ca.crt
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY: /tls/tls.key
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY: /tls/tls.key
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY: /tls/tls.key

x-certificates: &certificates
  - type: bind
    source: ${XPOOL_TLS_FOLDER:?set it to the folder that holds ca.crt, tls.crt and tls.key}
    target: /tls
    read_only: true

services:
  api:
    environment:
      <<: *tls
      XPOOL_SCHEDULER: tls://scheduler:8786
    volumes: *certificates

  scheduler:
    environment: *tls
    volumes: *certificates

  worker:
    environment:
      <<: *tls
      DASK_SCHEDULER_ADDRESS: tls://scheduler:8786
    volumes: *certificates
