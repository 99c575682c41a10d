# Mutual TLS between the API, the scheduler and the workers.
# It needs the Secret xpool-tls, with ca.crt, tls.crt and tls.key.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - path: every-pod.yaml
    target:
      kind: Deployment
  - path: addresses.yaml
