apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: numbers
spec:
  scheduler:
    spec:
      containers:
        - {name: scheduler, image: dask, args: [dask-scheduler]}
    service:
      type: ClusterIP
      selector: {dask.org/cluster-name: numbers, dask.org/component: scheduler}
      ports:
        - {name: tcp-comm, port: 8786}
  worker:
    replicas: 1
    spec:
      containers:
        - {name: worker, image: dask, args: [dask-worker]}
