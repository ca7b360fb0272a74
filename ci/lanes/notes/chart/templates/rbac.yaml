apiVersion: v1
kind: ServiceAccount
metadata: {name: notes}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: notes-hooks}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: notes}
rules:
  - {apiGroups: [notes.example.com], resources: [notes], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [configmaps, events], verbs: [create, delete]}
  - {apiGroups: ["", apiextensions.k8s.io], resources: [namespaces, customresourcedefinitions], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: notes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: notes}
subjects:
  - {kind: ServiceAccount, name: notes, namespace: "{{ .Release.Namespace }}"}
  - {kind: ServiceAccount, name: notes-hooks, namespace: "{{ .Release.Namespace }}"}
