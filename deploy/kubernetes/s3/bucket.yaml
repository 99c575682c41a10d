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
            - {name: XPOOL_DATA, value: "s3://$(XPOOL_BUCKET)/data"}
            - {name: XPOOL_STORE, value: "s3://$(XPOOL_BUCKET)/store"}
