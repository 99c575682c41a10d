# On top of compose.yaml: data, uploads and results in S3, and no shared volume.
x-credentials: &credentials
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_SESSION_TOKEN:
  AWS_DEFAULT_REGION:
  AWS_ENDPOINT_URL:

services:
  api:
    environment:
      <<: *credentials
      XPOOL_DATA: s3://${XPOOL_BUCKET:?set it to the name of a bucket}/data
      XPOOL_STORE: s3://${XPOOL_BUCKET}/store
    volumes: !override ["state:/state", "tls:/tls:ro", /tmp]

  worker:
    environment: *credentials
    volumes: !override ["tls:/tls:ro", /tmp]
