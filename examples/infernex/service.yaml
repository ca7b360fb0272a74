apiVersion: infernex.infernex.io/v1alpha1
kind: InferNexService
metadata:
  name: chat
spec:
  model: {uri: "pvc://models/chat", name: chat}
  engine:
    replicas: 1
    template:
      spec:
        containers:
          - name: main
            image: engine:1
            ports: [{name: http, containerPort: 8000}]
  components:
    # It gets a ClusterRole and a binding for each owner, and a ServiceAccount that a namespace's owners share.
    cacheIndexer: {enabled: true}
    # The chart turns these on too. They would add four such pairs, and six workloads.
    pdOrchestrator:
      elasticScaler: {enabled: false}
      tidal: {enabled: false}
      resourceScalingGroup: {enabled: false}
    eagleEye:
      hardwareMonitor: {enabled: false}
      hardwareDiagnosis: {enabled: false}
      networkPerformanceExporter: {enabled: false}
