# `checkout` is rancher/fleet at 5bc51b0f, with fleetcontroller in bin/.
operator:
  name: fleet
  install:
    - helm: {chart: ./checkout/charts/fleet-crd, namespace: cattle-fleet-system}
    - helm:
        chart: ./checkout/charts/fleet
        namespace: cattle-fleet-system
        # The migration is a Job that may write to the API. Unless its image is at hand, no case could pass.
        set: {bootstrap.enabled: false, migrations.clusterRegistrationCleanup: false}
  controllers:
    - deployment: cattle-fleet-system/fleet-controller
      container: fleet-controller
      entrypoint: [./checkout/bin/fleetcontroller]
    - deployment: cattle-fleet-system/fleet-controller
      container: fleet-cleanup
      entrypoint: [./checkout/bin/fleetcontroller]
    - deployment: cattle-fleet-system/fleet-controller
      container: fleet-agentmanagement
      entrypoint: [./checkout/bin/fleetcontroller]
samples:
  - owner: bundle.yaml
    needs: [cluster.yaml]
    ready: quiet
    produces: [{kind: BundleDeployment}]
retain:
  - {kind: Content, mayGo: true, reason: A sweep removes it within five minutes.}
  - {kind: Cluster, entry: "status.*", reason: The summary is stale until the Cluster's next reconcile.}
