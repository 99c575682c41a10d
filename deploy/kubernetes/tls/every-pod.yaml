apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      initContainers:
        - {name: keys, $patch: delete}
      volumes:
        - name: tls
          emptyDir: null
          secret: {secretName: xpool-tls, defaultMode: 288} # 0440
