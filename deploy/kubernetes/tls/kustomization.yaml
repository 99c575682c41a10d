# Your own certificates, in place of the key that the pods derive from the token.
# It needs the Secret xpool-tls, with ca.crt, tls.crt and tls.key.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - path: every-pod.yaml
    target:
      kind: Deployment
