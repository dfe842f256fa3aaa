cases:
- name: worker
  app: {command: [sleep, "9999"]}
- name: probed
  workload: {replicas: 2}
  app: {ports: [{name: http, containerPort: 8080}], readinessProbe: {httpGet: {path: /ready, port: http}}, livenessProbe: {tcpSocket: {port: 80}, initialDelaySeconds: 5}}
  service: {ports: [{port: 80, targetPort: http}]}
- name: undeclared-port
  app: {ports: [{containerPort: 9999}]}
  service: {}
- name: answers-404
  app: {command: [httpd, -f, -p, "80", -h, /tmp]}
  service: {}
- name: not-http
  app: {command: [nc, -ll, -p, "80", -e, echo, "+OK"]}
  service: {}
- name: silent
  app: {command: [nc, -ll, -p, "80", -e, sleep, "30"]}
  service: {}
- name: udp
  app: {command: [sleep, "9999"]}
  service: {ports: [{port: 53, protocol: UDP}]}
- name: crashed-once
  pod: {volumes: [{name: state, emptyDir: {}}]}
  app: {command: [sh, -c, "test -e /state/ran && exec nginx; touch /state/ran; exit 1"], volumeMounts: [{name: state, mountPath: /state}]}
- name: init-failed-once
  pod:
    volumes: [{name: state, emptyDir: {}}]
    initContainers: [{name: wait, image: "localhost:5000/busybox:1", command: [sh, -c, "test -e /state/ran || ! touch /state/ran"], volumeMounts: [{name: state, mountPath: /state}]}]
- name: slow-but-allowed
  app:
    command: [sh, -c, "sleep 5; exec nginx"]
    startupProbe: {tcpSocket: {port: 80}, periodSeconds: 1, failureThreshold: 90}
    livenessProbe: {tcpSocket: {port: 80}}
- name: optional-references
  pod: {imagePullSecrets: [{name: gone}], volumes: [{name: extra, configMap: {name: gone, optional: true}}]}
  app: {envFrom: [{secretRef: {name: gone, optional: true}}], volumeMounts: [{name: extra, mountPath: /extra}]}
- name: rolled-back
  app: {}
  then: [kubectl rollout status deploy/web, "kubectl set image deploy/web app=localhost:5000/nginx:9", "kubectl set image deploy/web app=localhost:5000/nginx:1.27"]
- name: paused-with-nothing-to-do
  app: {}
  then: [kubectl rollout status deploy/web, kubectl rollout pause deploy/web]
- name: idle-canary-service
  app: {}
  service: {}
  objects: [{apiVersion: v1, kind: Service, metadata: {name: web-canary}, spec: {selector: {app: web, track: canary}, ports: [{port: 80}]}}]
- name: policy-allows
  app: {}
  service: {}
  objects:
  - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {}}}
  - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: open}, spec: {podSelector: {}, ingress: [{from: [{podSelector: {}}], ports: [{port: 80}]}]}}
- name: headless
  kind: StatefulSet
  workload: {replicas: 2, serviceName: web}
  service: {clusterIP: None}
- name: daemon
  kind: DaemonSet
- name: job-with-sidecar
  kind: Job
  pod: {restartPolicy: Never, initContainers: [{name: proxy, restartPolicy: Always, image: "localhost:5000/nginx:1.27"}]}
  app: {command: ["true"]}
- name: finished-pod
  kind: Pod
  pod: {restartPolicy: Never}
  app: {command: ["true"]}
- name: yearly
  kind: CronJob
  workload: {schedule: "0 0 1 1 *"}
  pod: {restartPolicy: Never}
- name: alias
  service: {type: ExternalName, externalName: db.example.com, selector: null}
  target: svc/web
