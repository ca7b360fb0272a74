apiVersion: ctl.enisoc.com/v1
kind: CatSet
metadata:
  name: calico
spec:
  serviceName: calico
  replicas: 1
  selector: {matchLabels: {app: calico}}
  template:
    metadata: {labels: {app: calico}}
    spec:
      containers: [{name: server, image: server}]
  volumeClaimTemplates:
    - metadata: {name: data, labels: {app: calico}}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
