apiVersion: fleet.cattle.io/v1alpha1
kind: Cluster
metadata:
  name: edge
spec: {}
