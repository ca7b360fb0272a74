# `checkout` is knative/serving at 1c54b0c6, with its controller in bin/.
# That is the commit before pull request 3035. The webhook, the autoscaler and the activator are left out.
operator:
  name: knative
  install:
    - manifests:
        - crds.yaml
        - checkout/config/100-namespace.yaml
        - checkout/config/200-clusterrole.yaml
        - checkout/config/200-serviceaccount.yaml
        - checkout/config/201-clusterrolebinding.yaml
        - checkout/config/config-autoscaler.yaml
        - checkout/config/config-controller.yaml
        - checkout/config/config-domain.yaml
        - checkout/config/config-gc.yaml
        - checkout/config/config-istio.yaml
        - checkout/config/config-logging.yaml
        - checkout/config/config-network.yaml
        - checkout/config/config-observability.yaml
        - checkout/config/controller.yaml
  controllers:
    - entrypoint: [./checkout/bin/controller]
standIns:
  kinds:
    - {apiVersion: networking.istio.io/v1alpha3, kind: VirtualService}
  updates:
    - kind: PodAutoscaler
      status: {conditions: [{type: Active, status: "True"}, {type: Ready, status: "True"}]}
samples:
  - owner: route.yaml
    needs: [configuration.yaml]
    produces: [{kind: ClusterIngress}]
