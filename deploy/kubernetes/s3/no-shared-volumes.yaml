apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: xpool
          envFrom:
            - secretRef: {name: xpool-s3}
          volumeMounts:
            - {mountPath: /data, $patch: delete}
            - {mountPath: /store, $patch: delete}
      volumes:
        - {name: data, $patch: delete}
        - {name: store, $patch: delete}
