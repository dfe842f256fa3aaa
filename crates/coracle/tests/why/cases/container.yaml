cases:
- name: crash
  app: {command: [sh, -c, "echo starting; echo 'fatal: no DATABASE_URL'; echo bye; exit 1"]}
  cause: crashed
  says: "fatal: no DATABASE_URL"
- name: crash-after-ready
  app: {command: [sh, -c, "sleep 4; echo 'panic: lost the queue'; exit 2"]}
  cause: crashed
  says: lost the queue
- name: exits-zero
  app: {command: [sh, -c, "httpd -p 80"]}
  cause: exits-zero
  says: foreground
- name: no-such-command
  app: {command: [/app/server]}
  cause: command-not-found
  says: /app/server
- name: command-as-one-word
  app: {command: ["sleep 9999"]}
  cause: command-not-found
  says: list of words
  mends: true
- name: shell-finds-no-command
  app: {command: [sh, -c, "gunicorn app"]}
  cause: command-not-found
  says: gunicorn
- name: out-of-memory
  app: {command: [dd, if=/dev/zero, of=/dev/null, bs=64M, count=9], resources: {limits: {memory: 24Mi}}}
  cause: out-of-memory
  says: limit of 24Mi
- name: out-of-memory-under-load
  app: {command: [sh, -c, "sleep 12; dd if=/dev/zero of=/dev/null bs=64M count=9"], resources: {limits: {memory: 24Mi}}}
  cause: out-of-memory
  says: under load
- name: slow-start
  app:
    command: [sh, -c, "trap 'exit 0' TERM; sleep 12 & wait; exec nginx"]
    livenessProbe: {tcpSocket: {port: 80}, periodSeconds: 1, failureThreshold: 2}
  cause: probe-kills-slow-start
  says: startupProbe
  mends: true
- name: short-startup-probe
  app:
    command: [sh, -c, "sleep 60; exec nginx"]
    startupProbe: {httpGet: {port: 80}, periodSeconds: 1, failureThreshold: 2}
  cause: probe-kills-slow-start
  says: Lengthen the startupProbe
- name: liveness-path
  app: {livenessProbe: {httpGet: {path: /live, port: 80}, periodSeconds: 2, failureThreshold: 2}}
  cause: probe-kills
  says: GET /live on port 80 gets 404
- name: liveness-port
  app: {ports: [{containerPort: 80}], livenessProbe: {httpGet: {port: 81}, periodSeconds: 2, failureThreshold: 2}}
  cause: probe-kills
  says: Probe port 80
  mends: true
- name: liveness-command
  app: {livenessProbe: {exec: {command: [curl, localhost]}, periodSeconds: 1}, readinessProbe: {exec: {command: [curl, localhost]}, periodSeconds: 1}}
  says: curl
  cause: probe-failing
- name: post-start-hook
  app: {lifecycle: {postStart: {exec: {command: ["false"]}}}}
  cause: hook-failed
  says: postStart
  mends: true
- name: init-fails
  pod: {initContainers: [{name: migrate, image: "localhost:5000/busybox:1", command: [sh, -c, "echo no such table; exit 3"]}]}
  cause: crashed
  says: Init container migrate exits with status 3
- name: init-never-ends
  pod: {initContainers: [{name: proxy, image: "localhost:5000/busybox:1", command: [sh, -c, "echo waiting for db; sleep 9999"]}]}
  cause: init-never-ends
  says: waiting for db
  mends: true
- name: sidecar-crashes
  pod: {initContainers: [{name: shipper, restartPolicy: Always, image: "localhost:5000/busybox:1", command: [sh, -c, "echo bad token; exit 1"]}]}
  cause: crashed
  says: Sidecar shipper
- name: port-clash
  pod: {initContainers: [{name: first, restartPolicy: Always, image: "localhost:5000/nginx:1.27", startupProbe: {tcpSocket: {port: 80}, periodSeconds: 1, failureThreshold: 60}}]}
  app: {command: [httpd, -f, -p, "80"]}
  cause: crashed
  says: already in use
- name: job-fails
  kind: Job
  workload: {backoffLimit: 0}
  pod: {restartPolicy: Never}
  app: {command: [sh, -c, "echo 'error: bad row 7'; exit 4"]}
  cause: crashed
  says: bad row 7
- name: job-held-open
  kind: Job
  pod:
    restartPolicy: Never
    containers: [{name: work, image: "localhost:5000/busybox:1", command: ["true"]}, {name: proxy, image: "localhost:5000/nginx:1.27"}]
  cause: job-held-by-sidecar
  says: proxy keeps running
- name: sigterm-holds-recreate
  workload: {strategy: {type: Recreate}}
  pod: {terminationGracePeriodSeconds: 600}
  app: {command: [sleep, "9999"]}
  then: [kubectl rollout status deploy/web, kubectl set env deploy/web A=b]
  cause: sigterm-ignored
  says: after SIGTERM
- name: sigterm-holds-deletion
  kind: Pod
  pod: {terminationGracePeriodSeconds: 600}
  app: {command: [sleep, "9999"]}
  then: [kubectl wait pod/web --for=condition=Ready, kubectl delete pod/web --wait=false]
  cause: sigterm-ignored
  says: after SIGTERM
- name: job-whose-pods-are-gone
  kind: Job
  workload: {backoffLimit: 1}
  pod: {restartPolicy: OnFailure}
  app: {command: ["false"]}
  cause: job-failed
  says: BackoffLimitExceeded
