apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {pod-security.kubernetes.io/warn: baseline}}
spec: {finalizers: [example.com/hold]}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: web}
secrets: [{name: keys, namespace: shop}]
imagePullSecrets: [{name: registry}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, generateName: settings-}
immutable: true
data: {mode: fast}
binaryData: {logo.png: AAEC}
---
apiVersion: v1
kind: Secret
metadata: {name: keys}
type: kubernetes.io/basic-auth
data: {username: ZmFiaW8=}
stringData: {note: text}
---
apiVersion: v1
kind: Secret
metadata: {name: registry}
type: kubernetes.io/dockerconfigjson
stringData: {.dockerconfigjson: "{}"}
---
apiVersion: v1
kind: Node
metadata: {name: first, labels: {node-role.kubernetes.io/edge: ""}}
spec: {podCIDR: 10.244.9.0/24, providerID: metal://1, unschedulable: true, taints: [{key: slow, value: very, effect: NoSchedule}]}
status: {capacity: {cpu: "2", pods: "110"}, addresses: [{type: InternalIP, address: 192.0.2.1}], conditions: [{type: Ready, status: "False"}]}
---
apiVersion: v1
kind: Event
metadata: {name: web.1}
involvedObject: {kind: Pod, namespace: default, name: web, fieldPath: "spec.containers{web}"}
type: Normal
reason: Started
message: Started container web
source: {component: kubelet, host: first}
count: 2
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: web.2}
regarding: {kind: Pod, namespace: default, name: web}
eventTime: "2020-01-01T00:00:00.000000Z"
type: Warning
reason: FailedScheduling
action: Scheduling
note: no nodes
reportingController: example.com/scheduler
reportingInstance: first
series: {count: 2, lastObservedTime: "2020-01-01T00:01:00.000000Z"}
---
apiVersion: v1
kind: LimitRange
metadata: {name: bounds, namespace: shop}
spec:
  limits:
  - {type: Container, min: {cpu: 100m}, max: {cpu: "2"}, default: {cpu: "1"}, defaultRequest: {cpu: 200m}, maxLimitRequestRatio: {cpu: "5"}}
  - {type: PersistentVolumeClaim, max: {storage: 5Gi}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: compute, namespace: shop}
spec:
  hard: {pods: "10", requests.cpu: "4"}
  scopes: [NotTerminating]
  scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: leader}
spec: {holderIdentity: first, leaseDurationSeconds: 15, leaseTransitions: 1}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: high}
value: 1000
preemptionPolicy: Never
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sandboxed}
handler: sandbox
overhead: {podFixed: {cpu: 100m}}
scheduling: {nodeSelector: {sandbox: ready}, tolerations: [{key: sandbox, operator: Exists}]}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.example.com}
spec: {group: example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 10, insecureSkipTLSVerify: true, service: {namespace: shop, name: api}}
