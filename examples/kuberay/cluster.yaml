apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: trainer
spec:
  rayVersion: 2.52.0
  # This adds a ServiceAccount, a Role and a RoleBinding.
  enableInTreeAutoscaling: true
  headGroupSpec:
    template:
      spec:
        containers: [{name: head, image: ray}]
  workerGroupSpecs:
    - groupName: small
      replicas: 1
      minReplicas: 0
      maxReplicas: 2
      template:
        spec:
          containers: [{name: worker, image: ray}]
