apiVersion: capsule.clastix.io/v1beta2
kind: ResourcePool
metadata:
  name: water
spec:
  selectors:
    - matchLabels: {example.com/member: "true"}
  quota:
    hard: {requests.cpu: "1"}
