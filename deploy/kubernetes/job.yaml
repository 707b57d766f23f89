# Whoever reaches a scheduler can run code on it, so only this job's pods and the operator may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ustat
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: ustat}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: ustat}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
---
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: ustat
spec:
  job:
    spec:
      # The operator removes the cluster once this pod has failed, which a restarting pod never does.
      restartPolicy: Never
      automountServiceAccountToken: false
      initContainers:
        - name: wait-for-scheduler
          image: ustat-dask:0.2.0
          args: [python, -c, "import distributed; distributed.Client('ustat-scheduler:8786', timeout=900).close()"]
      containers:
        - name: job
          image: ustat-dask:0.2.0
          args: [ustat, run, distance, /data/rows.zarr, --value, X, --dim, row, --seed, "0",
                 --scheduler, $(DASK_SCHEDULER_ADDRESS)]
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: ustat-data, readOnly: true}
  cluster:
    spec:
      scheduler:
        spec:
          automountServiceAccountToken: false
          containers:
            - name: scheduler
              image: ustat-dask:0.2.0
              args: [dask, scheduler]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
                - {name: http-dashboard, containerPort: 8787, protocol: TCP}
              readinessProbe:
                httpGet: {port: http-dashboard, path: /health}
                periodSeconds: 5
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: ustat
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
            - {name: http-dashboard, protocol: TCP, port: 8787, targetPort: http-dashboard}
      worker:
        replicas: 2
        spec:
          automountServiceAccountToken: false
          containers:
            - name: worker
              image: ustat-dask:0.2.0
              args: [dask, worker, $(DASK_SCHEDULER_ADDRESS), --name, $(DASK_WORKER_NAME),
                     --nthreads, "1", --memory-limit, 1800MB, --local-directory, /spill]
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {memory: 2Gi}
              volumeMounts:
                - {name: data, mountPath: /data, readOnly: true}
                - {name: spill, mountPath: /spill}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: ustat-data, readOnly: true}
            - name: spill
              emptyDir: {}
