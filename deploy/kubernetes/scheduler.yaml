apiVersion: apps/v1
kind: Deployment
metadata:
  name: xpool-scheduler
spec:
  # Two at once would split the workers between them.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/component: scheduler
    spec:
      containers:
        - name: xpool
          args:
            - dask
            - scheduler
            - --host=$(POD_IP)
            - --port=8786
            - --dashboard-address=0.0.0.0:8787
            - --preload=xpool.execution.cluster.guard
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            # A worker that is silent for this long is dropped, and its blocks run elsewhere.
            - {name: DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL, value: 30s}
          ports:
            - {name: dask, containerPort: 8786}
            - {name: http, containerPort: 8787}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: xpool-scheduler
spec:
  selector:
    app.kubernetes.io/component: scheduler
  ports:
    - {name: dask, port: 8786, targetPort: dask}
    - {name: http, port: 8787, targetPort: http}
