apiVersion: apps/v1
kind: Deployment
metadata:
  name: xpool-api
spec:
  template:
    spec:
      containers:
        - name: xpool
          env:
            - {name: XPOOL_SCHEDULER, value: "tls://xpool-scheduler:8786"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: xpool-worker
spec:
  template:
    spec:
      containers:
        - name: xpool
          env:
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://xpool-scheduler:8786"}
