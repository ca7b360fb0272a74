apiVersion: sinker.influxdata.io/v1alpha1
kind: ResourceSync
metadata:
  name: sync
spec:
  source:
    resourceRef: {apiVersion: v1, kind: ConfigMap, name: original}
  target:
    resourceRef: {apiVersion: v1, kind: ConfigMap, name: copy}
