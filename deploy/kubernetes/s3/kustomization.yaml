# Data, uploads and results in S3, and no shared volume.
# It needs the Secret xpool-s3, with XPOOL_BUCKET and any AWS_ variables.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - path: no-shared-volumes.yaml
    target:
      kind: Deployment
      name: xpool-(api|worker)
  - path: bucket.yaml
  - target:
      kind: PersistentVolumeClaim
      name: xpool-(data|store)
    patch: |-
      $patch: delete
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: any
