# All that the operator makes for a Widget is there.
apiVersion: chainsaw.kyverno.io/v1alpha1
kind: StepTemplate
metadata:
  name: whole
spec:
  try:
    - script:
        env: [{name: KEY, value: "(join('/', [$home, $name]))"}]
        content: printf widget-%s "$(printf %s "$KEY" | sha256sum | cut -c1-10)"
        skipLogOutput: true
        outputs: [{name: id, value: ($stdout)}]
    - assert:
        resource:
          apiVersion: rbac.authorization.k8s.io/v1
          kind: ClusterRole
          metadata: {name: ($id)}
    - assert:
        resource:
          apiVersion: rbac.authorization.k8s.io/v1
          kind: ClusterRoleBinding
          metadata: {name: ($id)}
    - assert:
        resource:
          apiVersion: networking.k8s.io/v1
          kind: Ingress
          metadata: {name: ($id), namespace: widget-edge}
    - assert:
        resource:
          apiVersion: example.com/v1
          kind: ClusterRoute
          metadata: {name: "(concat($id, '-east'))"}
    - assert:
        resource:
          apiVersion: apiextensions.k8s.io/v1
          kind: CustomResourceDefinition
          metadata: {name: "(join('.', ['gizmos', $id, 'example.com']))"}
    - assert:
        resource:
          apiVersion: example.com/v1
          kind: Sprocket
          metadata: {name: "(concat($name, '-sprocket'))", namespace: ($home)}
    - assert:
        resource:
          apiVersion: apps/v1
          kind: Deployment
          metadata: {name: "(concat($name, '-server'))", namespace: ($home)}
    - assert:
        resource:
          apiVersion: v1
          kind: ServiceAccount
          metadata: {name: widget-runner, namespace: ($home)}
    - assert:
        resource:
          apiVersion: rbac.authorization.k8s.io/v1
          kind: ClusterRoleBinding
          metadata: {name: shared-widget-readers}
          (contains(subjects[].name, join('', ['widget:', $home, '/', $name]))): true
          (contains(subjects[].name, 'auditors')): true
    - assert:
        resource:
          apiVersion: v1
          kind: ConfigMap
          metadata: {name: widget-ports, namespace: widget-system}
          (contains(keys(json_parse(data."ports.json")), join('/', [$home, $name]))): true
    - assert:
        resource:
          apiVersion: v1
          kind: Secret
          metadata: {name: credentials, namespace: ($home)}
