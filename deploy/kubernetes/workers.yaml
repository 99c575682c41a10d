apiVersion: apps/v1
kind: Deployment
metadata:
  name: xpool-worker
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        app.kubernetes.io/component: worker
    spec:
      containers:
        - name: xpool
          args:
            - dask
            - worker
            - --nthreads=1
            - --memory-limit=$(MEMORY_LIMIT)
            - --death-timeout=60
            - --no-dashboard
            - --dashboard-address=0.0.0.0:8790
            - --preload=xpool.execution.cluster.guard
          env:
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://xpool-scheduler:8786"}
            - name: MEMORY_LIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory}
          ports:
            - {name: http, containerPort: 8790}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: store, mountPath: /store}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: xpool-data}
        - name: store
          persistentVolumeClaim: {claimName: xpool-store}
