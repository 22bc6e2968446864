# For KubeRay, which adds the probes, and the Service tensorgate-serve-svc on port 8000.
#   docker build --build-arg EXTRAS="paddle onnx ray" --build-context service=FOLDER ...
#   kubectl create secret generic tensorgate --from-literal=key=...
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: tensorgate
spec:
  serveConfigV2: |
    logging_config: {enable_access_log: false}
    applications:
      - name: tensorgate
        import_path: tensorgate.cluster:build
        args: {config: /srv/service/config.yaml}
  rayClusterConfig:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}   # no model runs on the head
      template:
        spec:
          securityContext: {runAsNonRoot: true}
          containers:
            - name: ray
              image: registry.example.com/my-service:1
              env: &env
                - name: TENSORGATE_KEY
                  valueFrom:
                    secretKeyRef: {name: tensorgate, key: key}
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: serve, containerPort: 8000}
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {cpu: "2", memory: 4Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 10
        rayStartParams: {num-cpus: "3"}   # the fourth is for Ray's proxy and the ingress
        template:
          spec:
            terminationGracePeriodSeconds: 40
            securityContext: {runAsNonRoot: true}
            containers:
              - name: ray
                image: registry.example.com/my-service:1
                env: *env
                resources:
                  requests: {cpu: "4", memory: 8Gi}
                  limits: {cpu: "4", memory: 8Gi}
