apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: fast
  volumeMode: Block
  volumeName: data
  volumeAttributesClassName: gold
  selector: {matchLabels: {tier: fast}}
  resources: {requests: {storage: 1Gi}}
  dataSource: {kind: PersistentVolumeClaim, name: original}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce, ReadOnlyMany]
  capacity: {storage: 1Gi}
  storageClassName: fast
  persistentVolumeReclaimPolicy: Delete
  claimRef: {namespace: shop, name: data}
  local: {path: /mnt/data}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: Exists}]}]}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: remote}
spec:
  accessModes: [ReadWriteMany]
  capacity: {storage: 5Gi}
  volumeAttributesClassName: gold
  csi: {driver: csi.example.com, volumeHandle: one, nodePublishSecretRef: {name: keys, namespace: shop}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast}
provisioner: csi.example.com
parameters: {type: ssd}
reclaimPolicy: Retain
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [east]}]}]
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata: {name: gold}
driverName: csi.example.com
parameters: {iops: "500"}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: csi.example.com}
spec:
  attachRequired: false
  fsGroupPolicy: File
  volumeLifecycleModes: [Ephemeral]
  tokenRequests: [{audience: vault, expirationSeconds: 3600}]
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: first}
spec: {drivers: [{name: csi.example.com, nodeID: one, topologyKeys: [zone], allocatable: {count: 8}}]}
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
metadata: {name: east}
storageClassName: fast
capacity: 10Gi
nodeTopology: {matchLabels: {zone: east}}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: remote}
spec: {attacher: csi.example.com, nodeName: first, source: {persistentVolumeName: remote}}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu}
spec:
  selectors: [{cel: {expression: device.driver == "gpu.example.com"}}]
  config: [{opaque: {driver: gpu.example.com, parameters: {mode: shared}}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: gpu}
spec:
  devices:
    requests:
    - {name: one, exactly: {deviceClassName: gpu, allocationMode: ExactCount, count: 2}}
    - {name: two, firstAvailable: [{name: large, deviceClassName: gpu}]}
    constraints: [{requests: [one], matchAttribute: example.com/bus}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: gpu}
spec: {spec: {devices: {requests: [{name: one, exactly: {deviceClassName: gpu}}]}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: first}
spec:
  driver: gpu.example.com
  nodeName: first
  pool: {name: first, generation: 1, resourceSliceCount: 1}
  devices: [{name: gpu-0, attributes: {model: {string: large}, driver: {version: 1.2.3}}, capacity: {memory: {value: 8Gi}}}]
