# For KServe, which downloads an InferenceService's storageUri to /mnt/models.
#   docker build --target gateway ...
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: tensorgate
spec:
  supportedModelFormats:
    - {name: tensorgate, autoSelect: true}   # a folder with a config.yaml
    - {name: paddle}
    - {name: onnx}
  protocolVersions: [v2, v1]
  containers:
    - name: kserve-container
      image: registry.example.com/tensorgate:1
      command:
        - sh
        - -c
        # A bare model gets the InferenceService's name, and leaves access control to the cluster's ingress.
        - |
          config=/mnt/models/config.yaml
          if [ ! -f $config ]; then
            config=/tmp/config.yaml
            echo "{server: {auth: none, allowed_hosts: '*'}, models: {'$MODEL_NAME': /mnt/models}}" > $config
          fi
          exec tensorgate serve $config --host 0.0.0.0 --port 8080
      env:
        - {name: MODEL_NAME, value: "{{.Name}}"}
      ports:
        - {containerPort: 8080, protocol: TCP}
      resources:
        requests: {cpu: "2", memory: 2Gi}
        limits: {cpu: "2", memory: 2Gi}
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        periodSeconds: 2
      livenessProbe:
        httpGet: {path: /v2/health/live, port: 8080}
        initialDelaySeconds: 30
        timeoutSeconds: 5
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
