#!/usr/bin/env bash
# Takes each kind of workload in workloads.yaml to a served request and to its deletion, on the cluster in KUBECONFIG.
set -euo pipefail

k() { kubectl --namespace shop "$@"; }

# Repeats a command until its output matches a pattern.
expect() {
  local pattern=$1 deadline=$((SECONDS + 180)) output
  shift
  until output=$("$@" 2>&1) && [[ $output =~ $pattern ]]; do
    if ((SECONDS > deadline)); then
      printf 'gave up waiting for %s from: %s\n%s\n' "$pattern" "$*" "$output" >&2
      k get pods >&2
      exit 1
    fi
    sleep 1
  done
  echo "  ${SECONDS}s: $*"
}

field() { expect "^$3\$" k get "$1" -o "jsonpath={$2}"; }

# A pod that asks for a port that only one can have.
rival() {
  local container='"name": "idle", "image": "localhost:5000/busybox:1", "command": ["sleep", "3600"]'
  k run "$1" --image=unused --overrides="{\"spec\": {\"priorityClassName\": \"$2\", \"terminationGracePeriodSeconds\": 1,
    \"containers\": [{$container, \"ports\": [{\"containerPort\": 81, \"hostPort\": 8181}]}]}}"
}

expect True kubectl get nodes -o 'jsonpath={.items[0].status.conditions[?(@.type=="Ready")].status}'
kubectl create namespace shop
field serviceaccount/default .metadata.name default
kubectl apply -f workloads.yaml >/dev/null

field deployment/web .status.availableReplicas 2
field statefulset/db .status.readyReplicas 1
field daemonset/agent .status.numberReady 1
field replicationcontroller/legacy .status.readyReplicas 2
field poddisruptionbudget/web .status.disruptionsAllowed 1
field persistentvolumeclaim/data-db-0 .status.phase Bound
field resourcequota/all '.status.used.count/deployments\.apps' 1
field secret/old-token .data.token '.+'
field job/client .status.succeeded 2
expect ^web- curl -sm2 "$(k get service web -o 'jsonpath={.spec.clusterIP}')"
expect ^web- curl -sm2 "$(k get pod db-0 -o 'jsonpath={.status.hostIP}'):30080"

expect 'swordfish red' k logs daemonset/agent
expect ^db-0$ k exec db-0 -- hostname
expect ^typed$ bash -c 'echo typed | kubectl --namespace shop exec -i db-0 -- cat'
expect ^db-0$ env KUBECTL_REMOTE_COMMAND_WEBSOCKETS=false kubectl --namespace shop exec db-0 -- hostname
expect nodeName kubectl get --raw "/api/v1/nodes/$(hostname)/proxy/stats/summary"
expect "web-.*Mi" k top pods
expect "%" kubectl top nodes
expect ^web- kubectl get --raw /api/v1/namespaces/shop/services/web:80/proxy/
kubectl --namespace shop port-forward deployment/web 8888:8080 >/dev/null &
expect ^web- curl -sm2 127.0.0.1:8888
kill $!
token=$(k exec db-0 -- cat /var/run/secrets/kubernetes.io/serviceaccount/token)
api=$(kubectl get service kubernetes -o 'jsonpath={.spec.clusterIP}')
ask_as_pod() { curl -skm2 -H "Authorization: Bearer $token" "https://$api/api"; }
expect APIVersions ask_as_pod

k set image deployment/web web=localhost:5000/nginx:1.28
k rollout status deployment/web --timeout=180s
k patch configmap settings --patch '{"data": {"colour": "blue"}}'
k annotate pods --selector app=agent touched=yes
expect blue k exec daemonset/agent -- cat /settings/colour

rival meek ''
field pod/meek .status.phase Running
rival bold urgent
field pod/bold .status.phase Running
expect Preempted k get events

# An owner of a custom kind, which the garbage collector must first discover.
echo '{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "owner"}}' | k create -f -
uid=$(k get widget owner -o 'jsonpath={.metadata.uid}')
k patch secret login --patch "{\"metadata\": {\"ownerReferences\":
  [{\"apiVersion\": \"example.com/v1\", \"kind\": \"Widget\", \"name\": \"owner\", \"uid\": \"$uid\"}]}}"
k delete widget owner
expect '^$' k get secret login --ignore-not-found

field cronjob/tick .status.lastSuccessfulTime '.+'
k delete deployment web --cascade=foreground --timeout=180s
expect '^$' k get pods,replicasets --selector app=web -o name
kubectl delete namespace shop --timeout=180s
field persistentvolume/disk .status.phase Released
kubectl delete persistentvolume disk --timeout=180s
