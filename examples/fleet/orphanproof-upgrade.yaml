# `checkout` is rancher/fleet with finalizers and `previous` is without, each with fleetcontroller in bin/.
operator:
  name: fleet
  install:
    - helm: {chart: ./checkout/charts/fleet-crd, namespace: cattle-fleet-system}
    - helm:
        chart: ./checkout/charts/fleet
        namespace: cattle-fleet-system
        set: {bootstrap.enabled: false}
  controllers:
    - deployment: cattle-fleet-system/fleet-controller
      container: fleet-controller
      run: ./checkout/bin/fleetcontroller --disable-metrics
      env: {FLEET_HEALTHPROBE_BIND_ADDRESS: "127.0.0.1:$(ORPHANPROOF_PORT_1)"}
    - deployment: cattle-fleet-system/fleet-controller
      container: fleet-cleanup
      run: ./checkout/bin/fleetcontroller cleanup --kubeconfig $(KUBECONFIG)
    - deployment: cattle-fleet-system/fleet-controller
      container: fleet-agentmanagement
      run: ./checkout/bin/fleetcontroller agentmanagement --disable-bootstrap --kubeconfig $(KUBECONFIG)
previous:
  - version: before-finalizers
    install:
      - helm: {chart: ./previous/charts/fleet-crd, namespace: cattle-fleet-system}
      - helm:
          chart: ./previous/charts/fleet
          namespace: cattle-fleet-system
          set: {bootstrap.enabled: false}
    controllers:
      - deployment: cattle-fleet-system/fleet-controller
        container: fleet-controller
        run: ./previous/bin/fleetcontroller --disable-metrics
        env: {FLEET_HEALTHPROBE_BIND_ADDRESS: "127.0.0.1:$(ORPHANPROOF_PORT_1)"}
      - deployment: cattle-fleet-system/fleet-controller
        container: fleet-cleanup
        run: ./previous/bin/fleetcontroller cleanup --kubeconfig $(KUBECONFIG)
      - deployment: cattle-fleet-system/fleet-controller
        container: fleet-agentmanagement
        run: ./previous/bin/fleetcontroller agentmanagement --disable-bootstrap --kubeconfig $(KUBECONFIG)
samples:
  - owner: bundle.yaml
    needs: [cluster.yaml]
    ready: quiet
    produces: [{kind: BundleDeployment}]
retain:
  - {kind: Content, mayGo: true, reason: A sweep removes it within five minutes.}
  - {kind: Cluster, entry: "status.*", reason: The summary is stale until the Cluster's next reconcile.}
  - {kind: Bundle, name: "fleet-agent-*", entry: "metadata.finalizers*", reason: "It belongs to the Cluster, and the upgrade adds it."}
