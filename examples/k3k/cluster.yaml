apiVersion: k3k.io/v1alpha1
kind: Cluster
metadata:
  name: tenant
spec:
  mode: shared
  # This takes ports from the controller's tables.
  mirrorHostNodes: true
