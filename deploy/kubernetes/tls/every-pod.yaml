apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: xpool
          env:
            - {name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION, value: "True"}
            - {name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE, value: /tls/ca.crt}
            - {name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT, value: /tls/tls.crt}
            - {name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY, value: /tls/tls.key}
            - {name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT, value: /tls/tls.crt}
            - {name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY, value: /tls/tls.key}
            - {name: DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT, value: /tls/tls.crt}
            - {name: DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY, value: /tls/tls.key}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: xpool-tls, defaultMode: 288} # 0440
