# The five `core` scenarios as tests of the reference operator, for `cargo bench --bench speed`.
apiVersion: chainsaw.kyverno.io/v1alpha1
kind: Test
metadata:
  name: delete
spec:
  bindings:
    - {name: name, value: sample}
    - {name: home, value: ($namespace)}
  steps:
    - use: {template: steps/create.yaml}
    - use: {template: steps/whole.yaml}
    - try:
        - delete:
            ref: {apiVersion: example.com/v1, kind: Widget, name: sample}
        - error:
            resource:
              apiVersion: v1
              kind: ServiceAccount
              metadata: {name: widget-runner}
    - use: {template: steps/gone.yaml}
---
apiVersion: chainsaw.kyverno.io/v1alpha1
kind: Test
metadata:
  name: controller-down
spec:
  concurrent: false
  bindings:
    - {name: name, value: sample}
    - {name: home, value: ($namespace)}
  steps:
    - use: {template: steps/create.yaml}
    - use: {template: steps/whole.yaml}
    - try:
        - patch:
            resource:
              apiVersion: apps/v1
              kind: Deployment
              metadata: {name: widget-controller, namespace: widget-system}
              spec: {replicas: 0}
        - error:
            resource:
              apiVersion: v1
              kind: Pod
              metadata: {namespace: widget-system}
        - script:
            content: kubectl delete widget sample -n "$NAMESPACE" --wait=false
        - sleep: {duration: 200ms}
        - assert:
            resource:
              apiVersion: example.com/v1
              kind: Widget
              metadata: {name: sample, (deletionTimestamp != null): true, finalizers: [example.com/cleanup]}
    - use: {template: steps/whole.yaml}
    - try:
        - patch:
            resource:
              apiVersion: apps/v1
              kind: Deployment
              metadata: {name: widget-controller, namespace: widget-system}
              spec: {replicas: 1}
    - use: {template: steps/gone.yaml}
---
apiVersion: chainsaw.kyverno.io/v1alpha1
kind: Test
metadata:
  name: foreground
spec:
  bindings:
    - {name: name, value: sample}
    - {name: home, value: ($namespace)}
  steps:
    - use: {template: steps/create.yaml}
    - use: {template: steps/whole.yaml}
    - try:
        - script:
            content: kubectl get widget sample -n "$NAMESPACE" -o 'jsonpath={.metadata.uid}'
            outputs: [{name: uid, value: ($stdout)}]
        - create:
            resource:
              apiVersion: v1
              kind: ConfigMap
              metadata:
                name: blocker
                finalizers: [example.com/hold]
                ownerReferences:
                  - {apiVersion: example.com/v1, kind: Widget, name: sample, uid: ($uid), blockOwnerDeletion: true}
        - script:
            content: kubectl delete widget sample -n "$NAMESPACE" --wait=false --cascade=foreground
        - assert:
            resource:
              apiVersion: example.com/v1
              kind: Widget
              metadata: {name: sample, finalizers: [foregroundDeletion]}
        - sleep: {duration: 200ms}
        - patch:
            resource:
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: blocker, finalizers: []}
    - use: {template: steps/gone.yaml}
---
apiVersion: chainsaw.kyverno.io/v1alpha1
kind: Test
metadata:
  name: slow-dependent
spec:
  bindings:
    - {name: name, value: sample}
    - {name: home, value: ($namespace)}
  steps:
    - use: {template: steps/create.yaml}
    - use: {template: steps/whole.yaml}
    - try:
        - script:
            content: printf widget-%s "$(printf %s "$NAMESPACE/sample" | sha256sum | cut -c1-10)"
            outputs: [{name: id, value: ($stdout)}]
        - patch:
            resource:
              apiVersion: apiextensions.k8s.io/v1
              kind: CustomResourceDefinition
              metadata: {name: "(join('.', ['gizmos', $id, 'example.com']))", finalizers: [example.com/hold]}
        - script:
            content: kubectl delete widget sample -n "$NAMESPACE" --wait=false
        - assert:
            resource:
              apiVersion: apiextensions.k8s.io/v1
              kind: CustomResourceDefinition
              metadata: {name: "(join('.', ['gizmos', $id, 'example.com']))", finalizers: [example.com/hold], (deletionTimestamp != null): true}
        - sleep: {duration: 1s}
        - assert:
            resource:
              apiVersion: example.com/v1
              kind: Widget
              metadata: {name: sample, (deletionTimestamp != null): true, finalizers: [example.com/cleanup]}
        - patch:
            resource:
              apiVersion: apiextensions.k8s.io/v1
              kind: CustomResourceDefinition
              metadata: {name: "(join('.', ['gizmos', $id, 'example.com']))", finalizers: []}
    - use: {template: steps/gone.yaml}
---
apiVersion: chainsaw.kyverno.io/v1alpha1
kind: Test
metadata:
  name: siblings
spec:
  bindings:
    - {name: name, value: sample}
    - {name: home, value: ($namespace)}
  steps:
    - try:
        - create:
            resource:
              apiVersion: v1
              kind: Namespace
              metadata: {name: elsewhere}
    - use: {template: steps/create.yaml}
    - use: {template: steps/create.yaml, with: {bindings: [{name: name, value: sample-b2}]}}
    - use: {template: steps/create.yaml, with: {bindings: [{name: home, value: elsewhere}]}}
    - try:
        - script:
            content: kubectl get serviceaccount widget-runner -n "$NAMESPACE" -o 'jsonpath={.metadata.uid}'
            outputs: [{name: uid, value: ($stdout)}]
        - delete:
            ref: {apiVersion: example.com/v1, kind: Widget, name: sample}
        - assert:
            resource:
              apiVersion: v1
              kind: ServiceAccount
              metadata: {name: widget-runner, uid: ($uid), (length(ownerReferences)): 1}
    - use: {template: steps/gone.yaml}
    - use: {template: steps/whole.yaml, with: {bindings: [{name: name, value: sample-b2}]}}
    - use: {template: steps/whole.yaml, with: {bindings: [{name: home, value: elsewhere}]}}
    - try:
        - delete:
            ref: {apiVersion: example.com/v1, kind: Widget, name: sample-b2}
        - error:
            resource:
              apiVersion: v1
              kind: ServiceAccount
              metadata: {name: widget-runner}
    - use: {template: steps/gone.yaml, with: {bindings: [{name: name, value: sample-b2}]}}
    - use: {template: steps/whole.yaml, with: {bindings: [{name: home, value: elsewhere}]}}
    - try:
        - delete:
            ref: {apiVersion: example.com/v1, kind: Widget, name: sample, namespace: elsewhere}
    - use: {template: steps/gone.yaml, with: {bindings: [{name: home, value: elsewhere}]}}
