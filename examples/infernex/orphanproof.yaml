# `checkout` is lsjfy-open-com/infernex-agent at 50ed6dc, a copy of openFuyao's InferNex, with its controller in bin/.
operator:
  name: infernex-bridge
  install:
    - helm:
        chart: ./checkout/component/InferNex-Bridge/chart/infernex-bridge
        release: infernex-bridge
        namespace: infernex-bridge-system
        # By default, hooks make the webhook's certificate, and they need images from a registry.
        set: {certManager.enabled: true}
  controllers:
    - entrypoint: [./checkout/bin/manager]
standIns:
  kinds:
    - {apiVersion: serving.kserve.io/v1alpha1, kind: LLMInferenceService}
    - {apiVersion: serving.kserve.io/v1alpha2, kind: LLMInferenceService}
    - {apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet}
    - {apiVersion: gateway.networking.k8s.io/v1, kind: Gateway}
    - {apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute}
    - {apiVersion: gateway.envoyproxy.io/v1alpha1, kind: EnvoyProxy}
    - {apiVersion: inference.networking.k8s.io/v1, kind: InferencePool}
samples:
  - owner: service.yaml
    name: service
    produces:
      - {kind: ClusterRole}
      - {kind: ClusterRoleBinding}
      - {kind: ServiceAccount, name: cache-indexer-sa}
