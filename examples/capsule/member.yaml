apiVersion: v1
kind: Namespace
metadata:
  name: plot
  labels: {example.com/member: "true"}
