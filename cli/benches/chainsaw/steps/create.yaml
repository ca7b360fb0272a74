# Creates a Widget with its Secret, and waits until it is ready.
apiVersion: chainsaw.kyverno.io/v1alpha1
kind: StepTemplate
metadata:
  name: create
spec:
  try:
    - apply:
        resource:
          apiVersion: v1
          kind: Secret
          metadata: {name: credentials, namespace: ($home)}
          stringData: {password: made-up}
    - create:
        resource:
          apiVersion: example.com/v1
          kind: Widget
          metadata: {name: ($name), namespace: ($home)}
          spec: {secretName: credentials, zone: east}
    - assert:
        resource:
          apiVersion: example.com/v1
          kind: Widget
          metadata: {name: ($name), namespace: ($home), finalizers: [example.com/cleanup]}
          status:
            (conditions[?type == 'Ready']): [{status: "True"}]
