apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: reader
  namespace: tenant
  annotations: {accurate.cybozu.com/propagate: update}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
