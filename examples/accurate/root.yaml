apiVersion: v1
kind: Namespace
metadata:
  name: tenant
  labels: {accurate.cybozu.com/type: root}
