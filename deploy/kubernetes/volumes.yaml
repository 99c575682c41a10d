# The job database. SQLite needs a block device under it, not a network file system.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: xpool-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 5Gi}
---
# Sources and targets. The API and every worker mount it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: xpool-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
---
# Uploads and kept results. Likewise.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: xpool-store
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
