# Whole gateways behind a Service. Each pod serves every model.
#   kubectl create secret generic tensorgate --from-literal=key=...
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tensorgate
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: tensorgate}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tensorgate}
    spec:
      # The pause before SIGTERM, and then the gateway's 25 s for requests in flight.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tensorgate}
      containers:
        - name: gateway
          image: registry.example.com/my-service:1
          ports:
            - {name: http, containerPort: 8000}
          env:
            - name: TENSORGATE_KEY
              valueFrom:
                secretKeyRef: {name: tensorgate, key: key}
            - {name: TENSORGATE_LOG_FORMAT, value: json}
          resources:
            # The CPU limit is how the gateway knows how many workers to start.
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          # It is live while its models load, and replaces dead workers by itself.
          startupProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          lifecycle:
            # Traffic keeps coming for a moment after a pod is told to stop.
            preStop:
              exec: {command: [sleep, "5"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: tensorgate
spec:
  selector: {app.kubernetes.io/name: tensorgate}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: tensorgate
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: tensorgate}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tensorgate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tensorgate}
