# On top of compose.yaml: your own certificates, in place of the key that it makes.
x-certificates: &certificates
  volumes:
    - type: bind
      source: ${XPOOL_TLS_FOLDER:?set it to the folder that holds ca.crt, tls.crt and tls.key}
      target: /tls
      read_only: true

services:
  api: *certificates
  scheduler: *certificates
  worker: *certificates
