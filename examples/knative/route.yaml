apiVersion: serving.knative.dev/v1alpha1
kind: Route
metadata:
  name: route
spec:
  traffic: [{configurationName: app, percent: 100}]
