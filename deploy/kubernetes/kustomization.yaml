# The API, a Dask scheduler and workers. They need the Secret xpool-token: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - api.yaml
  - scheduler.yaml
  - workers.yaml
  - volumes.yaml
  - network.yaml

labels:
  - pairs:
      app.kubernetes.io/name: xpool
    includeSelectors: true

patches:
  - path: every-pod.yaml
    target:
      kind: Deployment

images:
  - name: xpool
    newTag: local
