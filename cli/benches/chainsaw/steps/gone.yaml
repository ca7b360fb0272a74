# A Widget is gone with all that was made for it, and the user keeps the Secret.
apiVersion: chainsaw.kyverno.io/v1alpha1
kind: StepTemplate
metadata:
  name: gone
spec:
  try:
    - script:
        env: [{name: KEY, value: "(join('/', [$home, $name]))"}]
        content: printf widget-%s "$(printf %s "$KEY" | sha256sum | cut -c1-10)"
        skipLogOutput: true
        outputs: [{name: id, value: ($stdout)}]
    - error:
        resource:
          apiVersion: example.com/v1
          kind: Widget
          metadata: {name: ($name), namespace: ($home)}
    - error:
        resource:
          apiVersion: rbac.authorization.k8s.io/v1
          kind: ClusterRole
          metadata: {name: ($id)}
    - error:
        resource:
          apiVersion: rbac.authorization.k8s.io/v1
          kind: ClusterRoleBinding
          metadata: {name: ($id)}
    - error:
        resource:
          apiVersion: networking.k8s.io/v1
          kind: Ingress
          metadata: {name: ($id), namespace: widget-edge}
    - error:
        resource:
          apiVersion: example.com/v1
          kind: ClusterRoute
          metadata: {name: "(concat($id, '-east'))"}
    - error:
        resource:
          apiVersion: apiextensions.k8s.io/v1
          kind: CustomResourceDefinition
          metadata: {name: "(join('.', ['gizmos', $id, 'example.com']))"}
    - error:
        resource:
          apiVersion: example.com/v1
          kind: Sprocket
          metadata: {name: "(concat($name, '-sprocket'))", namespace: ($home)}
    - error:
        resource:
          apiVersion: apps/v1
          kind: Deployment
          metadata: {name: "(concat($name, '-server'))", namespace: ($home)}
    - assert:
        resource:
          apiVersion: rbac.authorization.k8s.io/v1
          kind: ClusterRoleBinding
          metadata: {name: shared-widget-readers}
          (contains(subjects[].name, join('', ['widget:', $home, '/', $name]))): false
          (contains(subjects[].name, 'auditors')): true
    - assert:
        resource:
          apiVersion: v1
          kind: ConfigMap
          metadata: {name: widget-ports, namespace: widget-system}
          (contains(keys(json_parse(data."ports.json")), join('/', [$home, $name]))): false
    - assert:
        resource:
          apiVersion: v1
          kind: Secret
          metadata: {name: credentials, namespace: ($home)}
