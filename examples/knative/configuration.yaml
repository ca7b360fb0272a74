apiVersion: serving.knative.dev/v1alpha1
kind: Configuration
metadata:
  name: app
spec:
  revisionTemplate:
    spec:
      # With a digest, the controller asks no registry.
      container: {image: "app@sha256:0000000000000000000000000000000000000000000000000000000000000000"}
