# For each resource: an `object` to create, what a `patch` and an `update` change, and a `status` to write.
flowschemas:
  object:
    spec:
      matchingPrecedence: 9000
      priorityLevelConfiguration: {name: global-default}
      rules: [{subjects: [{kind: User, user: {name: <ns>}}], nonResourceRules: [{verbs: [get], nonResourceURLs: [/x]}]}]
  patch: {spec: {matchingPrecedence: 9001}}
  update: {spec: {matchingPrecedence: 9002}}
  status: &condition {conditions: [{type: Tested, status: "True", reason: <step>, message: by a test}]}
prioritylevelconfigurations:
  object: {spec: {type: Limited, limited: {nominalConcurrencyShares: 1, limitResponse: {type: Reject}}}}
  patch: {spec: {limited: {nominalConcurrencyShares: 2}}}
  update: {spec: {limited: {nominalConcurrencyShares: 3}}}
  status: *condition
validatingadmissionpolicies:
  object:
    spec:
      matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments]}]}
      validations: [{expression: object.spec.replicas <= 100}]
  patch: {spec: {failurePolicy: Ignore}}
  update: {spec: {failurePolicy: Fail}}
  status: &timed
    conditions: [{type: Tested, status: "True", reason: <step>, message: by a test, lastTransitionTime: "2025-01-01T00:00:00Z"}]
validatingadmissionpolicybindings:
  object: {spec: {policyName: <ns>, validationActions: [Deny]}}
  patch: {spec: {validationActions: [Warn]}}
  update: {spec: {validationActions: [Audit]}}
resourcequotas:
  object: {spec: {hard: {cpu: "1", memory: 500Mi}}}
  patch: {spec: {hard: {memory: 750Mi}}}
  update: {spec: {hard: {cpu: "2"}}}
limitranges:
  object: {spec: {limits: [{type: Container, min: {cpu: 50m}}]}}
  patch: {spec: {limits: [{type: Container, min: {cpu: 60m}}]}}
priorityclasses:
  object: {value: 7}
  patch: {description: patched}
  update: {description: updated}
leases:
  object: {spec: {holderIdentity: one, leaseDurationSeconds: 30, acquireTime: "2025-01-01T00:00:00.000002Z", leaseTransitions: 0}}
  patch: {spec: {holderIdentity: two, renewTime: "2025-01-01T00:00:10.123456Z", leaseTransitions: 1}}
  update: {spec: {holderIdentity: three, leaseDurationSeconds: 10, leaseTransitions: 2}}
serviceaccounts:
  object: {automountServiceAccountToken: true}
  patch: {automountServiceAccountToken: false}
  update: {automountServiceAccountToken: true}
configmaps:
  object: {data: {a: "1"}}
  patch: {data: {b: "2"}}
  update: {data: {a: "3"}}
secrets:
  object: {data: {a: MQ==}}
  patch: {data: {a: Mg==}}
  update: {data: {b: Mw==}}
events:
  object: {involvedObject: {namespace: <ns>}, type: Normal, reason: Tested, message: first, count: 1}
  patch: {message: second}
  update: {series: {count: 100, lastObservedTime: "2025-01-01T00:00:00.000000Z"}}
events.events.k8s.io:
  object:
    regarding: {namespace: <ns>}
    eventTime: "2025-01-01T00:00:00.000000Z"
    type: Normal
    reason: Tested
    action: Test
    note: a note
    reportingController: example.com/tester
    reportingInstance: one
  patch: {series: {count: 2, lastObservedTime: "2025-01-01T00:00:01.000000Z"}}
  update: {series: {count: 100}}
nodes:
  object: {spec: {unschedulable: true, taints: [{key: example.com/unreal, effect: NoSchedule}]}}
  patch: {metadata: {labels: {patched: "true"}}}
runtimeclasses:
  object: {handler: runc}
  patch: {overhead: {podFixed: {cpu: 10m}}}
podtemplates:
  object: {template: {spec: {containers: [{name: c0}]}}}
  patch: {template: {metadata: {labels: {patched: "true"}}}}
  update: {template: {spec: {hostname: updated}}}
pods:
  object: {spec: {containers: [{name: c0}], nodeSelector: {example.com/nowhere: "true"}}}
  patch: {metadata: {labels: {patched: "true"}}}
  update: {spec: {activeDeadlineSeconds: 3600}}
  status: {message: <step>, reason: Tested}

controllerrevisions:
  object: {revision: 1, data: {spec: {some: thing}}}
  patch: {metadata: {labels: {patched: "true"}}}
  update: {revision: 2}
deployments:
  object: &workload
    spec:
      selector: {matchLabels: {app: <name>}}
      template: &template
        metadata: {labels: {app: <name>}}
        spec: {containers: [{name: c0}], nodeSelector: {example.com/nowhere: "true"}}
  patch: &scaled {spec: {replicas: 2}}
  update: &slower {spec: {minReadySeconds: 3}}
  status: *condition
replicasets: {object: *workload, patch: *scaled, update: *slower, status: *condition}
statefulsets: {object: *workload, patch: *scaled, update: *slower, status: *condition}
daemonsets: {object: *workload, update: *slower, status: *condition}
replicationcontrollers: {object: {spec: {template: *template}}, patch: *scaled, update: *slower, status: *condition}
jobs:
  object: &job {spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: c0}]}}}}
  patch: {spec: {parallelism: 2}}
  update: {spec: {activeDeadlineSeconds: 3600}}
  status: *condition
cronjobs:
  object: {spec: {schedule: 0 0 1 1 *, suspend: true, jobTemplate: *job}}
  patch: {spec: {concurrencyPolicy: Forbid}}
  update: {spec: {schedule: 0 0 2 1 *}}
  status: {lastScheduleTime: "2025-01-01T00:00:00Z", active: [{name: <step>}]}
poddisruptionbudgets:
  object: {spec: {minAvailable: 1%, selector: {matchLabels: {app: <name>}}}}
  patch: {spec: {minAvailable: 2%}}
  update: {spec: {minAvailable: 3}}
  status: *timed

services:
  object: {spec: {type: LoadBalancer, loadBalancerClass: example.com/none, ports: [{port: 80}]}}
  patch: {spec: {sessionAffinity: ClientIP}}
  status:
    loadBalancer: {ingress: [{ip: 203.0.113.1}]}
    conditions: [{type: Tested, status: "True", reason: <step>, message: by a test, lastTransitionTime: "2025-01-01T00:00:00Z"}]
endpoints:
  object: {subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{name: http, port: 80}]}]}
  patch: {subsets: [{addresses: [{ip: 192.0.2.2}], ports: [{name: other, port: 8080}]}]}
endpointslices:
  object: {addressType: IPv4, endpoints: [{addresses: [192.0.2.1]}], ports: [{name: http, port: 80}]}
  patch: {endpoints: [{addresses: [192.0.2.2], conditions: {ready: true}}]}
ingresses:
  object:
    spec:
      ingressClassName: <ns>
      rules: [{host: a.example.com, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: a, port: {number: 80}}}}]}}]
  patch: {spec: {defaultBackend: {service: {name: b, port: {number: 80}}}}}
  status: {loadBalancer: {ingress: [{ip: 203.0.113.1, ports: [{port: 80, protocol: TCP, error: example.com/<step>}]}]}}
ingressclasses:
  object: {spec: {controller: example.com/none}}
ipaddresses:
  name: 198.18.<octet>.
  object: {spec: {parentRef: {group: example.com, resource: things, name: <ns>}}}

csidrivers:
  object: {spec: {volumeLifecycleModes: [Ephemeral], attachRequired: false}}
  update: {spec: {requiresRepublish: true}}
csinodes:
  object: {spec: {drivers: [{name: none.example.com, nodeID: one}]}}
csistoragecapacities:
  object: {storageClassName: none, capacity: 1Gi}
  patch: {capacity: 2Gi}
storageclasses:
  object: {provisioner: example.com/none}
  update: {allowVolumeExpansion: true}
persistentvolumes:
  object:
    spec:
      storageClassName: <ns>
      accessModes: [ReadWriteOnce]
      capacity: {storage: 1Gi}
      csi: {driver: none.example.com, volumeHandle: <name>}
  patch: {spec: {capacity: {storage: 2Gi}}}
  status: {reason: <step>, message: by a test}
persistentvolumeclaims:
  object: {spec: {storageClassName: <ns>, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  status: *condition
volumeattachments:
  object: {spec: {attacher: none.example.com, nodeName: <ns>, source: {persistentVolumeName: <name>}}}
  status: {attached: true, attachmentMetadata: {step: <step>}}
