# Beside Dask's TLS, these keep other pods from its ports, where the network plugin enforces them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: xpool-scheduler
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/component: scheduler
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/component: api
      ports: [{port: dask}, {port: http}]
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/component: worker
      ports: [{port: dask}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: xpool-worker
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/component: worker
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/component: scheduler
        - podSelector:
            matchLabels:
              app.kubernetes.io/component: worker
