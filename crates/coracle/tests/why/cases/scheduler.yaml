cases:
- name: larger-than-any-node
  app: {resources: {requests: {memory: 4Ti}}}
  cause: insufficient-resources
  says: 4Ti memory
- name: no-device
  app: {resources: {limits: {example.com/fpga: 1}}}
  cause: resource-not-advertised
  says: device plugin
- name: node-selector
  pod: {nodeSelector: {kubernetes.io/os: linus}}
  cause: node-selector
  says: kubernetes.io/os=linus
  mends: true
- name: node-affinity
  pod:
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [east]}]}]
  cause: node-selector
  says: east
- name: daemon-set-on-no-node
  kind: DaemonSet
  pod: {nodeSelector: {role: edge}}
  cause: wanted-on-no-node
  says: role=edge
  mends: true
- name: host-port
  workload: {replicas: 2}
  app: {ports: [{containerPort: 80, hostPort: 18080}]}
  cause: host-port-taken
  says: "18080"
- name: anti-affinity
  workload: {replicas: 2}
  pod:
    affinity:
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]
  cause: pod-affinity
  says: anti-affinity
- name: affinity
  pod:
    affinity:
      podAffinity:
        requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: cache}}}]
  cause: pod-affinity
  says: app=cache
- name: spread
  pod:
    topologySpreadConstraints: [{maxSkew: 1, topologyKey: rack, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]
  cause: topology-spread
  says: rack
- name: gate
  pod: {schedulingGates: [{name: example.com/approval}]}
  cause: scheduling-gated
  says: example.com/approval
  mends: true
- name: other-scheduler
  pod: {schedulerName: batch}
  cause: no-scheduler
  says: batch
  mends: true
- name: claim-missing
  pod: {volumes: [{name: data, persistentVolumeClaim: {claimName: uploads}}]}
  cause: claim-missing
  says: uploads
- name: storage-class
  kind: StatefulSet
  workload:
    replicas: 2
    volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: fast, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
  cause: storage-class-missing
  says: StorageClass fast
- name: volume-too-small
  objects:
  - {apiVersion: v1, kind: PersistentVolume, metadata: {name: small}, spec: {storageClassName: manual, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /run/small}}}
  - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: manual, accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}}
  target: pvc/data
  cause: claim-unbound
  says: 5Gi
- name: volume-in-another-zone
  objects:
  - apiVersion: v1
    kind: PersistentVolume
    metadata: {name: far}
    spec:
      storageClassName: far
      capacity: {storage: 1Gi}
      accessModes: [ReadWriteOnce]
      local: {path: /run/far}
      nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [west]}]}]}}
  - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: far, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  pod: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}
  cause: volume-zone
  says: west
- name: claim-for-one-pod-only
  objects:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data}
    spec: {accessModes: [ReadWriteOncePod], resources: {requests: {storage: 1Mi}}}
  workload: {replicas: 2}
  pod: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}
  cause: claim-unusable
  says: ReadWriteOncePod
