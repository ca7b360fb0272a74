# Lets the chart's gitjob Deployment, which runs git-job.sh, do what the Job's own account would.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: git-job
rules:
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [list, watch]}
  - {apiGroups: [fleet.cattle.io], resources: [bundles], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: git-job
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: git-job}
subjects:
  - {kind: ServiceAccount, name: gitjob, namespace: cattle-fleet-system}
