# Each `pod` must succeed, and its containers must print these words in order. The ConfigMap `source` has a=one, b=two
# and six bytes in `raw`. The Secret `source` has a=uno and b=dos.
image_defaults_overridden:
  pod:
    containers:
      - args: [say, new, arguments]
      - command: [echo, new, command]
      - {command: [echo, both], args: [replaced]}
  prints: new arguments new command both replaced
env_from_keys:
  pod:
    containers:
      - sh: echo $A $B
        env:
          - {name: A, valueFrom: {configMapKeyRef: {name: source, key: a}}}
          - {name: B, valueFrom: {secretKeyRef: {name: source, key: b}}}
  prints: one dos
env_from_whole_objects:
  pod:
    containers:
      - sh: echo $a $b $P_a $P_b
        envFrom: [{configMapRef: {name: source}}, {prefix: P_, configMapRef: {name: source}}]
      - sh: echo $a $b $P_a $P_b
        envFrom: [{secretRef: {name: source}}, {prefix: P_, secretRef: {name: source}}]
  prints: one two one two uno dos uno dos
env_with_odd_prefixes:
  pod:
    containers:
      - sh: tr '\0' '\n' </proc/1/environ | grep -E '=(one|uno)$' | sort; true
        envFrom:
          - {prefix: 1-, configMapRef: {name: source}}
          - {prefix: "$_", configMapRef: {name: source}}
          - {prefix: "2.", secretRef: {name: source}}
          - {prefix: "@:", secretRef: {name: source}}
  prints: $_a=one 1-a=one 2.a=uno @:a=uno
env_from_pod_fields:
  pod:
    containers:
      - sh: echo $A $B $C $D $E $F
        env:
          - {name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: B, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          - {name: C, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
          - {name: D, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          - {name: E, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
          - {name: F, valueFrom: {fieldRef: {fieldPath: status.hostIPs}}}
  prints: subject <ns> <metadata.uid> <status.podIP> <status.hostIP> <status.hostIPs>
env_from_resources:
  pod:
    containers:
      - sh: echo $A $B $C $D
        resources: &resources {requests: {cpu: 10m, memory: 32Mi}, limits: {cpu: 1250m, memory: 64Mi}}
        env: &amounts
          - {name: A, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
          - {name: B, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
          - {name: C, valueFrom: {resourceFieldRef: {resource: requests.cpu}}}
          - {name: D, valueFrom: {resourceFieldRef: {resource: requests.memory}}}
      - {sh: echo $A $B, env: *amounts}
  prints: 2 67108864 1 33554432 <allocatable.cpu> <allocatable.memory>
variables_expanded:
  pod:
    containers:
      - {sh: echo $C, env: [{name: A, value: a}, {name: B, value: b}, {name: C, value: $(A);;$(B)}]}
      - {command: [echo, $(A)-command], args: [$(A)-argument, $$(A), $(UNSET)], env: [{name: A, value: a}]}
  prints: a;;b a-command a-argument $(A) $(UNSET)
users_and_groups:
  pod:
    securityContext: {runAsUser: 1001, runAsGroup: 2002}
    containers:
      - sh: id -u; id -g
      - {sh: id -u; id -g, securityContext: {runAsUser: 1002, runAsGroup: 2003}}
      - {sh: id -u, securityContext: {runAsUser: 65534}}
  prints: 1001 2002 1002 2003 65534
unprivileged:
  pod:
    containers:
      - sh: ip addr add 192.0.2.9/32 dev lo 2>&1 | grep -o 'not permitted'
        securityContext: {privileged: false}
  prints: not permitted
no_privilege_escalation:
  pod:
    containers:
      - {sh: grep NoNewPrivs /proc/self/status, securityContext: {runAsUser: 1000, allowPrivilegeEscalation: false}}
      - {sh: grep NoNewPrivs /proc/self/status, securityContext: {runAsUser: 1000, allowPrivilegeEscalation: true}}
  prints: "NoNewPrivs: 1 NoNewPrivs: 0"
root_filesystem:
  pod:
    containers:
      - {sh: touch /file 2>&1 | grep -o Read-only, securityContext: {readOnlyRootFilesystem: true}}
      - {sh: echo written >/file; cat /file, securityContext: {readOnlyRootFilesystem: false}}
  prints: Read-only written
safe_sysctl:
  pod:
    securityContext: {sysctls: [{name: kernel.shm_rmid_forced, value: "1"}]}
    containers: [{sh: cat /proc/sys/kernel/shm_rmid_forced}]
  prints: "1"
host_aliases:
  pod:
    hostAliases: [{ip: 192.0.2.5, hostnames: [first, second]}]
    containers: [{sh: grep 192.0.2.5 /etc/hosts}]
  prints: 192.0.2.5 first second
own_name_in_hosts:
  pod:
    hostname: here
    subdomain: there
    containers:
      - sh: grep -F "$(hostname -i)" /etc/hosts | sed 's/[.]svc[.][a-z.]*//'; agent resolve here
  prints: <status.podIP> here.there.<ns> here <status.podIP>

empty_dir_modes:
  pod:
    volumes: &empty [{name: disk, emptyDir: {}}, {name: memory, emptyDir: {medium: Memory}}]
    containers:
      - sh: stat -c %a /disk /memory | grep -o '...$'; stat -f -c %T /memory
        volumeMounts: &both [{name: disk, mountPath: /disk}, {name: memory, mountPath: /memory}]
  prints: 777 777 tmpfs
empty_dir_files:
  pod:
    volumes: *empty
    containers:
      - sh: &files |
          for volume in disk memory; do for mode in 644 666 777; do
            file=/$volume/$(id -u)-$mode; echo text >$file; chmod $mode $file; stat -c %u:%a:$(cat $file) $file
          done; done
        volumeMounts: *both
      - {sh: *files, volumeMounts: *both, securityContext: {runAsUser: 1001}}
  prints: >
    0:644:text 0:666:text 0:777:text 0:644:text 0:666:text 0:777:text
    1001:644:text 1001:666:text 1001:777:text 1001:644:text 1001:666:text 1001:777:text
empty_dir_shared:
  pod:
    volumes: *empty
    containers:
      - {sh: "until [ -s /disk/note ]; do sleep 0.1; done; cat /disk/note", volumeMounts: *both}
      - {sh: echo passed on >/disk/note, volumeMounts: *both}
  prints: passed on
config_map_volumes:
  pod:
    volumes:
      - {name: plain, configMap: {name: source}}
      - {name: again, configMap: {name: source}}
      - {name: strict, configMap: {name: source, defaultMode: 0o400}}
      - {name: mapped, configMap: {name: source, items: &items [{key: b, path: deep/b}, {key: a, path: own, mode: 0o400}]}}
    containers: &readers
      - sh: |
          for file in /plain/a /again/b /strict/a /mapped/deep/b /mapped/own; do stat -Lc %a:$(cat $file) $file; done
          ls /mapped
        volumeMounts: &mounts
          - {name: plain, mountPath: /plain}
          - {name: again, mountPath: /again}
          - {name: strict, mountPath: /strict}
          - {name: mapped, mountPath: /mapped}
      - {sh: echo $(cat /plain/a) $(cat /mapped/deep/b), volumeMounts: *mounts, securityContext: {runAsUser: 1000}}
  prints: 644:one 644:two 400:one 644:two 400:one deep own one two
secret_volumes:
  pod:
    volumes:
      - {name: plain, secret: {secretName: source}}
      - {name: again, secret: {secretName: source}}
      - {name: strict, secret: {secretName: source, defaultMode: 0o400}}
      - {name: mapped, secret: {secretName: source, items: *items}}
    containers: *readers
  prints: 644:uno 644:dos 400:uno 644:dos 400:uno deep own uno dos
projected_config_maps:
  pod:
    volumes:
      - {name: plain, projected: {sources: [{configMap: {name: source}}]}}
      - {name: again, projected: {sources: [{configMap: {name: source}}]}}
      - {name: strict, projected: {sources: [{configMap: {name: source}}], defaultMode: 0o400}}
      - {name: mapped, projected: {sources: [{configMap: {name: source, items: *items}}]}}
    containers: *readers
  prints: 644:one 644:two 400:one 644:two 400:one deep own one two
projected_secrets:
  pod:
    volumes:
      - {name: plain, projected: {sources: [{secret: {name: source}}]}}
      - {name: again, projected: {sources: [{secret: {name: source}}]}}
      - {name: strict, projected: {sources: [{secret: {name: source}}], defaultMode: 0o400}}
      - {name: mapped, projected: {sources: [{secret: {name: source, items: *items}}]}}
    containers: *readers
  prints: 644:uno 644:dos 400:uno 644:dos 400:uno deep own uno dos
binary_data:
  pod:
    volumes: [{name: v, configMap: {name: source}}]
    containers: [{sh: cat /v/a; od -An -tx1 /v/raw, volumeMounts: &v [{name: v, mountPath: /v}]}]
  prints: one de ad be ef 00 ff
secrets_with_fs_group:
  pod:
    securityContext: {runAsUser: 1000, fsGroup: 1001}
    volumes:
      - {name: v, secret: {secretName: source, defaultMode: 0o440}}
      - {name: p, projected: {sources: [{secret: {name: source}}], defaultMode: 0o440}}
    containers:
      - sh: for file in /v/a /p/b; do stat -Lc %a:%g:$(cat $file) $file; done
        volumeMounts: &vp [{name: v, mountPath: /v}, {name: p, mountPath: /p}]
  prints: 440:1001:uno 440:1001:dos
downward_fields:
  pod:
    volumes:
      - name: v
        downwardAPI:
          items: &fields
            - {path: name, fieldRef: {fieldPath: metadata.name}}
            - {path: own, fieldRef: {fieldPath: metadata.name}, mode: 0o440}
      - {name: p, projected: {sources: [{downwardAPI: {items: *fields}}]}}
      - {name: strict-v, downwardAPI: {items: *fields, defaultMode: 0o400}}
      - {name: strict-p, projected: {sources: [{downwardAPI: {items: *fields}}], defaultMode: 0o400}}
    containers:
      - {sh: for file in /v/* /p/*; do stat -Lc %a:$(cat $file) $file; done, volumeMounts: *vp}
      - sh: stat -Lc %a /v/* /p/*
        volumeMounts: [{name: strict-v, mountPath: /v}, {name: strict-p, mountPath: /p}]
  prints: 644:subject 440:subject 644:subject 440:subject 400 440 400 440
downward_resources:
  pod:
    volumes:
      - name: v
        downwardAPI:
          items: &sizes
            - {path: a, resourceFieldRef: {containerName: c0, resource: limits.cpu}}
            - {path: b, resourceFieldRef: {containerName: c0, resource: limits.memory}}
            - {path: c, resourceFieldRef: {containerName: c0, resource: requests.cpu}}
            - {path: d, resourceFieldRef: {containerName: c0, resource: requests.memory}}
            - {path: e, resourceFieldRef: {containerName: c1, resource: limits.cpu}}
            - {path: f, resourceFieldRef: {containerName: c1, resource: limits.memory}}
      - {name: p, projected: {sources: [{downwardAPI: {items: *sizes}}]}}
    containers:
      - {sh: for file in /v/*; do echo $(cat $file); done, volumeMounts: *vp, resources: *resources}
      - {sh: for file in /p/*; do echo $(cat $file); done, volumeMounts: *vp}
  prints: >
    2 67108864 1 33554432 <allocatable.cpu> <allocatable.memory>
    2 67108864 1 33554432 <allocatable.cpu> <allocatable.memory>
projected_together:
  pod:
    volumes:
      - name: v
        projected: &together
          sources:
            - downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}
            - configMap: {name: source, items: [{key: a, path: plain}]}
            - secret: {name: source, items: [{key: a, path: secret}]}
    containers: [{sh: for file in /v/*; do echo $(cat $file); done, volumeMounts: *v}]
  prints: subject one uno
sub_paths:
  pod:
    volumes:
      - {name: c, configMap: {name: source}}
      - {name: s, secret: {secretName: source}}
      - {name: d, downwardAPI: {items: *fields}}
      - {name: p, projected: *together}
    containers:
      - sh: for file in /c /etc/version /s /d /p; do echo $(cat $file); done
        volumeMounts:
          - {name: c, mountPath: /c, subPath: a}
          - {name: c, mountPath: /etc/version, subPath: b}
          - {name: s, mountPath: /s, subPath: b}
          - {name: d, mountPath: /d, subPath: name}
          - {name: p, mountPath: /p, subPath: secret}
  prints: one two dos subject uno
sub_path_from_a_variable:
  pod:
    volumes: [{name: v, emptyDir: {}}]
    containers:
      - sh: echo through >/part/file; cat /v/subject/logs/file
        env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
        volumeMounts: [{name: v, mountPath: /v}, {name: v, mountPath: /part, subPathExpr: $(POD)/logs}]
  prints: through
