# `checkout` is Kuadrant/limitador-operator at 7472d1c, with its controller in bin/.
operator:
  name: limitador-operator
  install:
    - bundle: {path: ./checkout/bundle, namespace: limitador-system}
  controllers:
    - entrypoint: [./checkout/bin/manager]
samples:
  - owner: checkout/config/samples/limitador_v1alpha1_limitador.yaml
