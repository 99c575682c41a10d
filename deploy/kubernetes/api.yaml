apiVersion: apps/v1
kind: Deployment
metadata:
  name: xpool-api
spec:
  # The job database serves one process at a time.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/component: api
  template:
    metadata:
      labels:
        app.kubernetes.io/component: api
    spec:
      containers:
        - name: xpool
          args: [xpool, serve]
          env:
            - name: XPOOL_TOKEN
              valueFrom:
                secretKeyRef: {name: xpool-token, key: token}
            - {name: XPOOL_SCHEDULER, value: "tls://xpool-scheduler:8786"}
            - {name: XPOOL_STORE, value: /store}
            - {name: XPOOL_USERS, value: /users/users}
            - {name: XPOOL_LOG_FORMAT, value: json}
          ports:
            - {name: http, containerPort: 8000}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: store, mountPath: /store}
            - {name: state, mountPath: /state}
            # The whole folder: a subPath would not follow the Secret's changes.
            - {name: users, mountPath: /users, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: xpool-data}
        - name: store
          persistentVolumeClaim: {claimName: xpool-store}
        - name: state
          persistentVolumeClaim: {claimName: xpool-state}
        - name: users
          secret: {secretName: xpool-users, optional: true, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: xpool
spec:
  selector:
    app.kubernetes.io/component: api
  ports:
    - {name: http, port: 8000, targetPort: http}
