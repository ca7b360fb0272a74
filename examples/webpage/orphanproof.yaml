# `checkout` is sample-operators/webpage of operator-framework/java-operator-sdk at 21c735d6 (5.2.3), with its classes,
# its libraries and its generated CRD in target/.
operator:
  name: webpage
  install:
    - manifests: [checkout/target/classes/META-INF/fabric8, checkout/k8s/operator.yaml]
  controllers:
    - entrypoint:
        - java
        - -XX:TieredStopAtLevel=1
        - -XX:+UseSerialGC
        - -cp
        - checkout/target/classes:checkout/target/lib/*
        - io.javaoperatorsdk.operator.sample.WebPageOperator
samples:
  - owner: page.yaml
    ready: {field: status.areWeGood, equals: true}
    changes: [{name: hide, patch: {spec: {exposed: false}}}]
