cases:
- name: quota
  objects: [{apiVersion: v1, kind: ResourceQuota, metadata: {name: budget}, spec: {hard: {requests.memory: 100Mi}}}]
  workload: {replicas: 3}
  app: {resources: {requests: {memory: 64Mi}}}
  cause: quota-exceeded
  says: raise the quota to 192Mi
- name: quota-needs-requests
  objects: [{apiVersion: v1, kind: ResourceQuota, metadata: {name: budget}, spec: {hard: {requests.cpu: "1"}}}]
  workload: {replicas: 0}
  app: {}
  then: ["kubectl wait quota/budget --for=jsonpath={.status.used}", kubectl scale deploy/web --replicas=1]
  cause: quota-needs-resources
  says: requests.cpu
  mends: true
- name: limit-range
  objects: [{apiVersion: v1, kind: LimitRange, metadata: {name: caps}, spec: {limits: [{type: Container, max: {memory: 64Mi}}]}}]
  app: {resources: {limits: {memory: 1Gi}}}
  cause: limit-range
  says: LimitRange caps
- name: limit-range-default-below-request
  objects: [{apiVersion: v1, kind: LimitRange, metadata: {name: caps}, spec: {limits: [{type: Container, default: {memory: 32Mi}}]}}]
  app: {resources: {requests: {memory: 64Mi}}}
  cause: limit-range
  says: LimitRange caps
  mends: true
- name: pod-security
  workload: {replicas: 0}
  app: {securityContext: {privileged: true}}
  then: ["kubectl label ns $NAMESPACE pod-security.kubernetes.io/enforce=baseline", kubectl scale deploy/web --replicas=1]
  cause: pod-security
  says: privileged
  mends: true
- name: dead-webhook
  objects:
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata: {name: guard}
    webhooks:
    - name: guard.example.com
      admissionReviewVersions: [v1]
      sideEffects: None
      clientConfig: {service: {namespace: dead-webhook, name: guard}}
      namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: dead-webhook}}
      rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  workload: {replicas: 0}
  app: {}
  then: [kubectl scale deploy/web --replicas=1]
  cause: webhook-unreachable
  says: guard.example.com
- name: account-misspelt
  objects: [{apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer}}]
  pod: {serviceAccountName: deployr}
  cause: service-account-missing
  says: Use deployer
  mends: true
- name: priority-class
  pod: {priorityClassName: urgent}
  cause: class-missing
  says: PriorityClass urgent
  mends: true
- name: runtime-class
  pod: {runtimeClassName: sandboxed}
  cause: class-missing
  says: RuntimeClass sandboxed
- name: paused
  app: {}
  then: [kubectl rollout status deploy/web, kubectl rollout pause deploy/web, kubectl set env deploy/web A=b]
  cause: paused
  says: 1 old pod still answers
  mends: true
- name: scaled-to-zero
  workload: {replicas: 0}
  service: {}
  target: svc/web
  cause: scaled-to-zero
  says: zero replicas
  mends: true
- name: suspended
  kind: CronJob
  workload: {schedule: "* * * * *", suspend: true}
  pod: {restartPolicy: Never}
  app: {command: ["true"]}
  cause: suspended
  says: cronjob/web
- name: job-deadline
  kind: Job
  workload: {activeDeadlineSeconds: 2}
  pod: {restartPolicy: Never}
  cause: deadline-exceeded
  says: activeDeadlineSeconds of 2
- name: on-delete
  kind: StatefulSet
  workload: {updateStrategy: {type: OnDelete}}
  then: ["kubectl wait sts/web --for=jsonpath={.status.readyReplicas}=1", kubectl set env sts/web A=b]
  cause: update-on-delete
  says: web-0
  mends: true
- name: finalizer
  objects: [{apiVersion: v1, kind: Service, metadata: {name: web, finalizers: [example.com/clean-up]}, spec: {ports: [{port: 80}]}}]
  then: [kubectl delete svc/web --wait=false]
  target: svc/web
  cause: held-by-finalizer
  says: example.com/clean-up
- name: stateful-set-waits-for-a-broken-pod
  kind: StatefulSet
  app: {image: "localhost:5000/nginx:0.0"}
  then: ["kubectl wait --for=create pod/web-0", "kubectl set image sts/web app=localhost:5000/nginx:1.27"]
  cause: rollout-blocked
  says: web-0
  mends: true
