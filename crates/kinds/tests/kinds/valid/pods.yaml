apiVersion: v1
kind: Pod
metadata:
  name: web
  labels: {app: web, example.com/tier: front}
  annotations: {note: text, controller.kubernetes.io/pod-deletion-cost: "5"}
  finalizers: [example.com/hold]
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: a1, controller: true}]
spec:
  activeDeadlineSeconds: 600
  automountServiceAccountToken: false
  dnsPolicy: None
  dnsConfig: {nameservers: [10.0.0.53], searches: [example.com], options: [{name: ndots, value: "2"}]}
  hostAliases: [{ip: 10.0.0.1, hostnames: [db.example.com]}]
  hostname: web
  subdomain: shop
  imagePullSecrets: [{name: registry}]
  nodeSelector: {disk: fast}
  os: {name: linux}
  readinessGates: [{conditionType: example.com/ready}]
  restartPolicy: OnFailure
  serviceAccountName: default
  terminationGracePeriodSeconds: 20
  tolerations: [{key: slow, operator: Equal, value: very, effect: NoExecute, tolerationSeconds: 5}]
  resourceClaims: [{name: gpu, resourceClaimName: gpu}]
  initContainers:
  - {name: setup, image: busybox}
  - {name: proxy, image: "example.com:5000/proxy:2", restartPolicy: Always, startupProbe: {grpc: {port: 9000}}}
  containers:
  - name: web
    image: nginx:1.27
    imagePullPolicy: Never
    terminationMessagePolicy: FallbackToLogsOnError
    ports: [{name: http, containerPort: 80, hostPort: 8080, protocol: TCP}]
    env:
    - {name: PLAIN, value: text}
    - {name: FIELD, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}
    - {name: LIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
    - {name: KEY, valueFrom: {secretKeyRef: {name: keys, key: first}}}
    envFrom: [{prefix: APP_, configMapRef: {name: settings}}]
    resources:
      requests: {cpu: 100m, memory: 64Mi}
      limits: {cpu: "1", memory: 64Mi, example.com/device: "1", hugepages-2Mi: 4Mi}
      claims: [{name: gpu, request: one}]
    resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]
    livenessProbe: {httpGet: {path: /live, port: http, scheme: HTTP, httpHeaders: [{name: X-Probe, value: "1"}]}, successThreshold: 1, terminationGracePeriodSeconds: 3}
    readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 5}
    lifecycle: {postStart: {exec: {command: [warm]}}, preStop: {sleep: {seconds: 2}}}
---
apiVersion: v1
kind: Pod
metadata: {name: guarded}
spec:
  hostUsers: false
  shareProcessNamespace: true
  resources: {limits: {cpu: "2", memory: 1Gi}, requests: {cpu: "1"}}
  securityContext:
    fsGroup: 2000
    fsGroupChangePolicy: OnRootMismatch
    runAsUser: 1000
    supplementalGroups: [3000]
    supplementalGroupsPolicy: Strict
    seLinuxChangePolicy: Recursive
    seccompProfile: {type: Localhost, localhostProfile: profiles/web.json}
    sysctls: [{name: net.ipv4.tcp_syncookies, value: "1"}]
  containers:
  - name: web
    image: nginx
    resources: {requests: {cpu: 500m}, limits: {memory: 512Mi}}
    securityContext:
      allowPrivilegeEscalation: false
      privileged: false
      runAsGroup: 1000
      procMount: Unmasked
      capabilities: {add: [NET_BIND_SERVICE], drop: [ALL]}
      appArmorProfile: {type: Localhost, localhostProfile: web}
---
apiVersion: v1
kind: Pod
metadata: {name: placed, labels: {app: web, version: one}}
spec:
  hostNetwork: true
  schedulingGates: [{name: example.com/wait}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions: [{key: cores, operator: Gt, values: ["4"]}]
          matchFields: [{key: metadata.name, operator: NotIn, values: [old]}]
      preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 10, preference: {matchExpressions: [{key: disk, operator: In, values: [fast]}]}}
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
        labelSelector: {matchExpressions: [{key: app, operator: Exists}]}
        namespaces: [shop]
        matchLabelKeys: [version]
  topologySpreadConstraints:
  - {maxSkew: 1, minDomains: 2, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor, labelSelector: {matchLabels: {app: web}}, matchLabelKeys: [version]}
  containers: [{name: web, image: "nginx:latest", ports: [{containerPort: 80}]}]
---
apiVersion: v1
kind: Pod
metadata: {name: mounted}
spec:
  nodeName: first
  serviceAccountName: default
  containers:
  - name: web
    image: nginx
    volumeMounts:
    - {name: scratch, mountPath: /tmp, subPath: web, mountPropagation: None, readOnly: true, recursiveReadOnly: Enabled}
    volumeDevices: [{name: data, devicePath: /dev/data}]
  volumes:
  - {name: scratch, emptyDir: {sizeLimit: 1Gi}}
  - {name: data, persistentVolumeClaim: {claimName: data}}
  - {name: host, hostPath: {path: /var/log, type: Directory}}
  - {name: keys, secret: {secretName: keys, defaultMode: 256, items: [{key: first, path: first.pem, mode: 256}]}}
  - {name: settings, configMap: {name: settings}}
  - name: facts
    downwardAPI:
      items:
      - {path: labels, fieldRef: {fieldPath: metadata.labels}}
      - {path: cpu, resourceFieldRef: {containerName: web, resource: limits.cpu}}
  - name: all
    projected:
      sources:
      - serviceAccountToken: {path: token, expirationSeconds: 3600}
      - configMap: {name: settings, items: [{key: a, path: a}]}
  - {name: driver, csi: {driver: csi.example.com, nodePublishSecretRef: {name: keys}}}
  - name: temporary
    ephemeral:
      volumeClaimTemplate:
        metadata: {labels: {app: web}}
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: legacy}
spec:
  containers: [{name: web, image: nginx}]
  volumes:
  - {name: a, nfs: {server: files, path: /export}}
  - {name: b, iscsi: {targetPortal: "10.0.0.1:3260", iqn: "iqn.2001-04.com.example:disk", lun: 1}}
  - {name: c, gcePersistentDisk: {pdName: disk, partition: 1}}
  - {name: d, awsElasticBlockStore: {volumeID: disk, partition: 1}}
  - {name: e, azureDisk: {diskName: disk, diskURI: "https://example.com/disk.vhd"}}
  - {name: f, azureFile: {secretName: keys, shareName: share}}
  - {name: g, fc: {targetWWNs: [500a0982], lun: 1}}
  - {name: h, rbd: {monitors: [first], image: disk}}
  - {name: i, gitRepo: {repository: "https://example.com/a.git", directory: a}}
  - {name: j, flexVolume: {driver: example/flex, options: {a: b}}}
  - {name: k, cinder: {volumeID: disk, secretRef: {name: keys}}}
  - {name: l, scaleIO: {gateway: a, system: b, volumeName: c, secretRef: {name: keys}}}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: web}
template:
  metadata: {labels: {app: web}, annotations: {note: text}}
  spec: {hostNetwork: true, containers: [{name: web, image: nginx, ports: [{containerPort: 80}]}]}
