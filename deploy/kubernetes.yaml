# A scheduler, its workers and one job, with images and store in a bucket.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Service
    metadata: {name: fgvc-scheduler}
    spec:
      selector: {app: fgvc-scheduler}
      ports: [{name: tls, port: 8786}]

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: fgvc-scheduler}
    spec:
      strategy: {type: Recreate}
      selector: {matchLabels: {app: fgvc-scheduler}}
      template:
        metadata: {labels: {app: fgvc-scheduler}}
        spec:
          <<: &pod
            automountServiceAccountToken: false
            securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
            volumes: [{name: certs, secret: {secretName: fgvc-tls, defaultMode: 0440}}]
          containers:
            - <<: &container
                image: fgvc-dask:0.2.0  # the name that you pushed it under
                env: [{name: DASK_SCHEDULER_ADDRESS, value: "tls://fgvc-scheduler:8786"}]
                envFrom: [{secretRef: {name: fgvc-bucket}}]
                volumeMounts: [{name: certs, mountPath: /certs, readOnly: true}]
                resources: {requests: {cpu: "1", memory: 4Gi}, limits: {memory: 4Gi}}
                securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              name: scheduler
              command: [dask, scheduler, --port=8786, "--dashboard-address=127.0.0.1:8787"]

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: fgvc-workers}
    spec:
      replicas: 4
      selector: {matchLabels: {app: fgvc-worker}}
      template:
        metadata: {labels: {app: fgvc-worker}}
        spec:
          <<: *pod
          containers:
            - <<: *container
              name: worker
              # Untold, Dask would allow one thread only its share of the container's memory.
              command: [dask, worker, --nthreads=1, --memory-limit=4GiB, "--dashboard-address=127.0.0.1:0"]

  - apiVersion: batch/v1
    kind: Job
    metadata: {name: fgvc-train}
    spec:
      template:
        spec:
          <<: *pod
          restartPolicy: OnFailure  # the same command resumes
          containers:
            - <<: *container
              name: client
              command: [fgvc-dask, train, "s3://my-bucket/birds", "s3://my-bucket/birds.zarr", --wait=600]
