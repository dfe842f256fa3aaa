cases:
- name: config-map-misspelt
  objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}]
  app: {envFrom: [{configMapRef: {name: setings}}]}
  cause: reference-missing
  says: Did you mean settings
- name: secret-elsewhere
  objects: [{apiVersion: v1, kind: Secret, metadata: {name: licence, namespace: default}}]
  pod: {volumes: [{name: licence, secret: {secretName: licence}}]}
  app: {volumeMounts: [{name: licence, mountPath: /licence}]}
  cause: reference-missing
  says: namespace default
- name: variable-key
  objects: [{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {db-password: x}}]
  app: {env: [{name: P, valueFrom: {secretKeyRef: {name: db, key: db_password}}}]}
  cause: key-missing
  says: db-password
  mends: true
- name: volume-key
  objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: site}, data: {site.conf: ""}}]
  pod: {volumes: [{name: site, configMap: {name: site, items: [{key: site.cnf, path: a}]}}]}
  app: {volumeMounts: [{name: site, mountPath: /site}]}
  cause: key-missing
  says: site.conf
- name: host-path
  pod: {volumes: [{name: data, hostPath: {path: /run/absent, type: Directory}}]}
  app: {volumeMounts: [{name: data, mountPath: /data}]}
  cause: mount-failed
  says: /run/absent
- name: tag
  app: {image: "localhost:5000/nginx:9"}
  cause: image-not-found
  says: nginx:9
- name: new-tag-behind-old-pods
  workload: {replicas: 2}
  service: {}
  then: [kubectl rollout status deploy/web, "kubectl set image deploy/web app=localhost:5000/nginx:9"]
  cause: image-not-found
  says: 2 old pods still answer
  mends: true
- name: image-name
  app: {image: "localhost:5000/Nginx:${TAG}"}
  cause: image-name-invalid
  says: ${TAG}
- name: never-pulled
  app: {image: "localhost:5000/local:1", imagePullPolicy: Never}
  cause: image-never-pulled
  says: imagePullPolicy is Never
- name: registry-down
  app: {image: "localhost:5999/nginx:1.27"}
  cause: registry-unreachable
  says: connection refused
- name: registry-name
  app: {image: "registry.invalid/nginx:1.27"}
  cause: registry-unknown-host
  says: registry.invalid
- name: registry-without-tls
  app: {image: "10.200.0.2:5000/nginx:1.27"}
  cause: registry-untrusted
  says: 10.200.0.2:5000
- name: root-image
  app: {securityContext: {runAsNonRoot: true}, command: [sleep, "9999"]}
  cause: runs-as-root
  says: runAsUser
  mends: true
- name: memory-unit
  app: {resources: {limits: {memory: 128m}}}
  cause: memory-unit
  says: 128Mi
  mends: true
- name: empty-dir-full
  kind: Pod
  pod: {volumes: [{name: scratch, emptyDir: {sizeLimit: 1Mi}}]}
  app: {command: [sh, -c, "dd if=/dev/zero of=/scratch/fill bs=1M count=4; sleep 9999"], volumeMounts: [{name: scratch, mountPath: /scratch}]}
  cause: evicted
  says: sizeLimit of 1Mi
- name: bound-past-the-scheduler
  kind: Pod
  pod: {nodeName: testhost}
  app: {resources: {requests: {cpu: "900"}}}
  cause: node-refused
  says: cpu
