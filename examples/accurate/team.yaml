apiVersion: accurate.cybozu.com/v2
kind: SubNamespace
metadata:
  name: team
  namespace: tenant
