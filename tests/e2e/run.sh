#!/usr/bin/env bash
# run.sh [PROFILE]   makes target/dist, and tries its files on a one-node cluster with a real kubelet
#
# It follows docs/getting-started.md on the empty cluster. Then it installs the chart again, and runs each scenario.
#
# To add a scenario, write scenario_NAME, list NAME in SCENARIOS, and add its rule in bumper_config.
# BUMPER_BINARY names a static binary to test in place of a fresh build.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=manifests/packaging/helm-version.sh
source manifests/packaging/helm-version.sh

readonly PROFILE=${1:-release} DIST=target/dist IMAGE=localhost/bumper
readonly SCENARIOS=(watcher workload staged hook)
readonly KUBERNETES=1.34.3 ETCD=3.4.16
readonly SYSTEM=bumper-system BUMPER_PODS=app.kubernetes.io/name=bumper
readonly EXAMPLE=manifests/examples/watcher
readonly RECEIVER=10.96.0.1:8099 # on the loopback interface of the cluster's own network, where pods reach it
readonly PATIENCE=90 # seconds; a busy CI machine starts pods slowly
PATH=$PATH:/usr/sbin:/sbin

say() { echo "e2e: [${SECONDS}s] $*" >&2; }
die() { say "$@"; exit 1; }
has() { type -P "$1" >/dev/null; }

as_root() { if ((EUID == 0)); then "$@"; else sudo env "PATH=$PATH" "$@"; fi; }
inside() { as_root tests/e2e/node-cluster.sh exec "$WORK/cluster" "$@"; }
# Shadowing these keeps every call away from the caller's own cluster.
kubectl() { inside kubectl "$@"; }
helm() { inside helm "$@"; }

# wait_for WHAT CMD...
wait_for() {
  local what=$1 deadline=$((SECONDS + PATIENCE))
  shift
  until "$@" >"$WORK/attempt.log" 2>&1; do
    ((SECONDS < deadline)) || die "timed out waiting for $what. $(cat "$WORK/attempt.log")"
    sleep 0.3
  done
}

# expect WHAT EXPECTED ACTUAL
expect() { [[ $3 == "$2" ]] || die "$1: expected '$2', got '$3'"; }

# --- What the machine needs ---------------------------------------------------

check_machine() {
  [[ $(uname -s) == Linux ]] || die "needs Linux"
  [[ $(stat -fc %T /sys/fs/cgroup) == tmpfs ]] || die "needs cgroup v1 or hybrid"
  as_root true || die "needs root, or sudo"
}

has_cni() {
  local dir
  for dir in "${CNI_PATH:-/opt/cni/bin}" /usr/lib/cni /usr/libexec/cni; do
    [[ ! -x $dir/host-local ]] || return 0
  done
  return 1
}

is_static() { [[ -x $1 && $(ldd "$1" 2>/dev/null) != *'=>'* ]]; }

install_system_packages() {
  local pair missing=()
  for pair in buildah:buildah ctr:containerd runc:runc ip:iproute2 pgrep:procps openssl:openssl; do
    has "${pair%:*}" || missing+=("${pair#*:}")
  done
  is_static "$(type -P busybox)" || missing+=(busybox-static)
  has_cni || missing+=(containernetworking-plugins)
  ((${#missing[@]})) || return 0
  has apt-get || die "install what Debian calls: ${missing[*]}"
  say "installing ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

install_kubernetes() {
  local programs=(etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl helm)
  local prefix=$PWD/.testbed/e2e-$KUBERNETES-$ETCD-$HELM_VERSION conda
  type -P "${programs[@]}" >/dev/null && return
  if [[ ! -e $prefix/.complete ]]; then
    conda=$(type -P micromamba || type -P mamba || type -P conda) ||
      die "needs micromamba, mamba or conda, or these on PATH: ${programs[*]}"
    say "installing Kubernetes $KUBERNETES, etcd $ETCD and Helm $HELM_VERSION"
    rm -rf "$prefix"
    mkdir -p .testbed
    "$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
      "kubernetes-"{server,node,client}"=$KUBERNETES" "etcd=$ETCD" "kubernetes-helm=$HELM_VERSION"
    touch "$prefix/.complete" # tells a finished prefix from an interrupted one
  fi
  PATH=$prefix/bin:$PATH
}

# --- Images -------------------------------------------------------------------

make_dist() {
  manifests/packaging/dist.sh "$PROFILE"
  (cd "$DIST" && sha256sum --check --quiet SHA256SUMS)
}

# build_image NAME BUILDAH_ARGS...: writes localhost/NAME:local to WORK/images.
# With vfs and chroot, buildah also works in a container.
build_image() {
  local name=$1 buildah=(as_root buildah --root "$WORK/storage" --runroot "$WORK/run" --storage-driver vfs)
  shift
  mkdir -p "$WORK/images" "$WORK/cni"
  "${buildah[@]}" bud --quiet --pull-never --isolation chroot --cni-config-dir "$WORK/cni" \
    --tag "localhost/$name:local" "$@" >/dev/null
  "${buildah[@]}" push --quiet "localhost/$name:local" "docker-archive:$WORK/images/$name.tar:localhost/$name:local"
}

build_example_image() {
  local root=$WORK/tools/root applet file
  say "building the example's image"
  install -D -t "$root/bin" "$(type -P busybox)" "$(type -P kubectl)"
  for applet in sh sleep timeout; do ln -s busybox "$root/bin/$applet"; done
  # conda-forge's kubectl links no library, yet asks for the dynamic loader.
  { ldd /bin/sh "$(type -P kubectl)" 2>/dev/null || true; } | awk '/\(0x/ && $(NF-1) ~ /^\// { print $(NF-1) }' |
    while read -r file; do install -D "$file" "$root$file"; done
  build_image watcher-tools --build-arg BASE=scratch --file "$EXAMPLE/Dockerfile" "$WORK/tools"
}

# --- The cluster and bumper ---------------------------------------------------

start_cluster() {
  local image
  as_root tests/e2e/node-cluster.sh up "$WORK/cluster"
  CLUSTER_UP=true
  for image in "$DIST"/*.oci.tar "$WORK"/images/*.tar; do inside ctr images import "$image" >/dev/null; done
}

create_restricted_namespace() {
  kubectl create namespace "$1"
  kubectl label namespace "$1" pod-security.kubernetes.io/enforce=restricted
}

bumper_config() {
  cat "$EXAMPLE/config.yaml" # ends in its list of rules
  echo "  - {preset: workloads, selector: '!staged'}"
  echo '  - {preset: workloads, name: staged, selector: staged, rollout: {soak: 2s}}'
  echo 'notify: [{urlFile: /etc/bumper/notify/chat/url, format: cloudevents}]'
}

# Starts a web server that appends each request's body to WORK/receiver/messages. It ends with the cluster.
start_receiver() {
  install -D /dev/stdin "$WORK/receiver/cgi-bin/hook" <<END
#!/bin/sh
head -c "\$CONTENT_LENGTH" >>"$WORK/receiver/messages"
printf 'Content-Type: text/plain\r\n\r\n'
END
  inside busybox httpd -p "$RECEIVER" -h "$WORK/receiver"
}

install_bumper() {
  local account
  say "installing the chart"
  create_restricted_namespace "$SYSTEM"
  start_receiver
  kubectl -n "$SYSTEM" create secret generic chat --from-literal "url=http://$RECEIVER/cgi-bin/hook"
  { echo config:; bumper_config | sed 's/^/  /'; } >"$WORK/values.yaml"
  helm install bumper "$DIST"/bumper-*.tgz --namespace "$SYSTEM" --values "$WORK/values.yaml" \
    --set "image.repository=$IMAGE,image.pullPolicy=Never" >/dev/null
  wait_for_bumper

  account=$(kubectl -n "$SYSTEM" get pod "$(leader)" -o 'jsonpath={.spec.serviceAccountName}')
  expect "bumper's ServiceAccount" bumper "$account"
  expect "may read Secrets" no "$(bumper_may get secrets)"
  expect "may write ConfigMaps" no "$(bumper_may patch configmaps)"
  expect "may delete pods" no "$(bumper_may delete pods)"
  # With the checks above alone, a wrong name for the account would pass too.
  expect "may watch ConfigMaps" yes "$(bumper_may watch configmaps)"
}

bumper_may() { kubectl auth can-i "$@" --as "system:serviceaccount:$SYSTEM:bumper"; }

leader() {
  local holder
  holder=$(kubectl -n "$SYSTEM" get lease bumper -o 'jsonpath={.spec.holderIdentity}') &&
    [[ $holder ]] && echo "${holder%%_*}"
}

leader_is_not() { local now; now=$(leader) && [[ $now != "$1" ]]; }

wait_for_bumper() {
  kubectl -n "$SYSTEM" rollout status deployment/bumper --timeout "${PATIENCE}s"
  wait_for "a leader" leader
}

# A crash could hide behind the other replica.
check_bumper_never_crashed() {
  expect "restarts of bumper's two pods" "0 0" \
    "$(kubectl -n "$SYSTEM" get pods -l "$BUMPER_PODS" -o 'jsonpath={.items[*].status.containerStatuses[*].restartCount}')"
}

report_memory() {
  local pod
  for pod in $(kubectl -n "$SYSTEM" get pods -l "$BUMPER_PODS" -o 'jsonpath={.items[*].metadata.name}'); do
    say "$pod: $(kubectl get --raw "/api/v1/namespaces/$SYSTEM/pods/$pod:8080/proxy/metrics" | awk '
      $1 == "bumper_leader" { role = $2 ? "leader" : "standby" }
      $1 == "process_resident_memory_bytes" { bytes = $2 }
      END { printf "%s, %.1f MiB resident", role, bytes / 1048576 }')"
  done
}

# --- Steps for scenarios ------------------------------------------------------
# A scenario has a namespace of its name, NS, with a ConfigMap called greeter, and a Deployment of that name or several.

annotation() { kubectl -n "$NS" get "$1" -o "jsonpath={.metadata.annotations.${2//./\\.}}"; }
has_annotation() { [[ $(annotation "$@") ]]; }

greeter_pods() { kubectl -n "$NS" get pods -l app=greeter -o name; }

# The old pod has to be gone as well.
only_pod_prints() {
  local pod
  pod=$(greeter_pods) && [[ $pod && $pod != *$'\n'* && $(kubectl -n "$NS" logs "$pod") == "$1" ]]
}

change_greeting() {
  local old new
  old=$(greeter_pods)
  kubectl -n "$NS" patch configmap greeter --patch "{\"data\":{\"GREETING\":\"$1\"}}"
  wait_for "a pod to print '$1'" only_pod_prints "$1"
  new=$(greeter_pods)
  [[ $new != "$old" ]] || die "$old was not replaced"
  say "$new replaced $old and printed '$1'"
}

# expect_bumps DEPENDENT COUNTER ROLLOUTS
expect_bumps() {
  expect "the counter of $1" "$2" "$(annotation "$1" bumper.dev/counter)"
  expect "the app's revision" "$(($3 + 1))" "$(annotation deployment/greeter deployment.kubernetes.io/revision)"
}

# expect_rollouts COUNTER ROLLOUTS: for a Deployment that is itself the dependent.
expect_rollouts() {
  expect "the counter in the pod template" "$1" \
    "$(kubectl -n "$NS" get deployment/greeter -o 'jsonpath={.spec.template.metadata.annotations.bumper\.dev/counter}')"
  expect "the number of ReplicaSets" "$(($2 + 1))" "$(kubectl -n "$NS" get replicasets -o name | wc -l)"
}

# The number of workloads with this outcome, as the leader counts them.
rollouts() {
  kubectl get --raw "/api/v1/namespaces/$SYSTEM/pods/$(leader):8080/proxy/metrics" |
    awk -v outcome="outcome=\"$1\"" '/^bumper_rollouts.*rule="workloads"/ && index($1, outcome) { print $2 }'
}

has_outcome() { [[ $(rollouts "$1") == 1 ]]; }

wait_for_outcome() {
  wait_for "the outcome '$1'" has_outcome "$1"
  say "the outcome is '$1'"
}

# has_event KIND REASON
has_event() { [[ $(kubectl -n "$NS" get events -o name --field-selector "involvedObject.kind=$1,reason=$2") ]]; }

# The counters of all Deployments in the order of their names, each followed by a comma.
counters() {
  kubectl -n "$NS" get deployments \
    -o 'jsonpath={range .items[*]}{.spec.template.metadata.annotations.bumper\.dev/counter},{end}'
}

# wait_for_phase PHASE: of the namespace's only ConfigRollout.
wait_for_phase() {
  wait_for "the phase $1" has_phase "$1"
  kubectl -n "$NS" get configrollouts
}

has_phase() { [[ $(kubectl -n "$NS" get configrollouts -o 'jsonpath={.items[*].status.phase}') == "$1" ]]; }

# every_pod_prints COUNT TEXT: there are that many pods, and no old one is left.
every_pod_prints() {
  local pod count=0
  for pod in $(kubectl -n "$NS" get pods -o name); do
    [[ $(kubectl -n "$NS" logs "$pod") == "$2" ]] || return 1
    count=$((count + 1))
  done
  ((count == $1))
}

# --- The getting-started page -------------------------------------------------

# page_blocks LANGUAGE FIRST: prints the page's code blocks in that language, from the one with that number on.
page_blocks() {
  awk -v fence="\`\`\`$1" -v first="$2" '
    /^```/ { wanted = $0 == fence && ++count >= first; next }
    wanted' docs/getting-started.md
}

# Ages, the names of bumper's pods and the widths of columns differ from run to run.
stable_text() { sed -E 's/\b[0-9]+s\b/AGE/g; s/bumper-[a-z0-9]+-[a-z0-9]{5}/POD/g; s/ +/ /g'; }

# The first block names the images, and builds and pushes bumper's. This script has put them on the node instead.
follow_getting_started() {
  local missing
  say "following docs/getting-started.md"
  page_blocks sh 2 >"$WORK/page.sh"
  inside env "IMAGE=$IMAGE" APP_IMAGE=localhost/busybox:local \
    timeout $((2 * PATIENCE)) bash -euo pipefail "$WORK/page.sh" 2>&1 | tee "$WORK/page.log"

  page_blocks console 1 | stable_text >"$WORK/page.shown"
  [[ -s $WORK/page.shown ]] || die "the page shows no output"
  missing=$(grep -vxFf <(stable_text <"$WORK/page.log") "$WORK/page.shown" || true)
  expect "lines that the page shows, and its commands did not print" "" "$missing"
  expect "Helm's releases after the page's clean-up" "" "$(helm list --all-namespaces --short)"
}

# --- Scenarios ----------------------------------------------------------------

scenario_watcher() {
  local app=apps.watcher.example.com/greeter old_leader
  kubectl apply -f "$EXAMPLE/crd.yaml"
  kubectl wait --for condition=Established -f "$EXAMPLE/crd.yaml" --timeout "${PATIENCE}s"
  mkdir "$WORK/overlay"
  cp -r "$EXAMPLE" "$WORK/overlay/example" # kustomize takes no absolute path
  cat >"$WORK/overlay/kustomization.yaml" <<END
namespace: $NS
resources: [example]
images: [{name: busybox, newName: localhost/busybox, newTag: local}]
END
  kubectl apply -k "$WORK/overlay"
  wait_for "the first pod to print 'hello'" only_pod_prints hello
  # An edit before bumper's first sight of the App would be no change.
  wait_for "bumper to adopt the App" has_annotation "$app" seen.bumper.dev/apps
  expect_bumps "$app" "" 0

  change_greeting bonjour
  expect_bumps "$app" 1 1

  # No wait for a successor, so that the edit can fall into the failover.
  old_leader=$(leader)
  kubectl -n "$SYSTEM" delete pod "$old_leader" --wait=false
  change_greeting hola
  wait_for "a new leader" leader_is_not "$old_leader"
  say "$(leader) took over from $old_leader"
  kubectl -n "$SYSTEM" wait --for delete "pod/$old_leader" --timeout "${PATIENCE}s"
  wait_for_bumper
  expect_bumps "$app" 2 2
}

scenario_workload() {
  local pod
  kubectl -n "$NS" apply -f tests/e2e/workload.yaml
  wait_for "the first pod to print 'hello'" only_pod_prints hello
  wait_for "bumper to adopt the Deployment" has_annotation deployment/greeter seen.bumper.dev/workloads
  expect_rollouts "" 0

  pod=$(greeter_pods)
  kubectl -n "$NS" patch configmap greeter --patch '{"data":{"UNUSED":"2"}}'
  sleep 5 # well past the rule's quiet time, or a wrong bump would merge with the next one
  expect_rollouts "" 0
  expect "the pod after an edit of an unused key" "$pod" "$(greeter_pods)"
  say "an unused key rolled nothing"

  # The getting-started page has made a good edit, so this begins with a bad one.
  kubectl -n "$NS" patch configmap greeter --patch '{"data":{"GREETING":"broken"}}'
  wait_for_outcome rolling
  kubectl -n "$NS" patch deployment greeter --patch '{"spec":{"progressDeadlineSeconds":10}}'
  wait_for_outcome failed
  wait_for "RolloutFailed on the Deployment" has_event Deployment RolloutFailed
  wait_for "RolloutFailed on the ConfigMap" has_event ConfigMap RolloutFailed
  expect "the old pod's greeting" hello "$(kubectl -n "$NS" logs "$pod")"

  change_greeting hola
  wait_for_outcome "done"
  expect_rollouts 2 2
}

scenario_staged() {
  local n spared others=(kubectl -n "$NS" get pods -l 'app!=greeter-1' -o name)
  for n in 1 2 3; do
    sed -e "/^kind: Deployment/,\$ s/^  name: greeter\$/  name: greeter-$n\n  labels: {staged: 'yes'}/" \
      -e "s/app: greeter/&-$n/" tests/e2e/workload.yaml | kubectl -n "$NS" apply -f -
  done
  for n in 1 2 3; do
    wait_for "bumper to adopt greeter-$n" has_annotation "deployment/greeter-$n" seen.bumper.dev/staged
    kubectl -n "$NS" rollout status "deployment/greeter-$n" --timeout "${PATIENCE}s"
  done
  spared=$("${others[@]}")

  kubectl -n "$NS" patch configmap greeter --patch '{"data":{"GREETING":"broken"}}'
  wait_for "the first step's bump" has_event Deployment Bumped
  kubectl -n "$NS" patch deployment greeter-1 --patch '{"spec":{"progressDeadlineSeconds":10}}'
  wait_for_phase Halted
  wait_for "Halted on the ConfigMap" has_event ConfigMap Halted
  expect "the counters during the halt" 1,,, "$(counters)"
  say "the bad edit reached 1 of 3 Deployments"
  # Only the mounted Secret has the receiver's URL.
  wait_for "a notification of the halt" grep -F dev.bumper.halted "$WORK/receiver/messages"

  kubectl -n "$NS" patch deployment greeter-1 --patch '{"spec":{"progressDeadlineSeconds":600}}'
  kubectl -n "$NS" patch configmap greeter --patch '{"data":{"GREETING":"hello"}}'
  wait_for_phase Complete
  wait_for "three pods to print 'hello'" every_pod_prints 3 hello
  expect "the counters after the revert" 2,,, "$(counters)"
  expect "the other Deployments' pods" "$spared" "$("${others[@]}")"
  say "the revert restarted only that one"
}

# shellcheck source=tests/e2e/hook.sh
source tests/e2e/hook.sh

# --- The run ------------------------------------------------------------------

print_logs() {
  local namespace pod
  as_root tail -n 10 "$WORK/cluster/log/"{kubelet,containerd}.log
  kubectl get pods,leases --all-namespaces -o wide
  for namespace in bumper demo "$SYSTEM" "${SCENARIOS[@]}"; do
    kubectl -n "$namespace" get events --sort-by .metadata.creationTimestamp
    for pod in $(kubectl -n "$namespace" get pods -o name); do
      echo "==> $namespace $pod <=="
      kubectl -n "$namespace" logs "$pod" --tail 100
      kubectl -n "$namespace" logs "$pod" --tail 100 --previous 2>/dev/null
    done
  done
}

clean_up() {
  local status=$?
  set +e
  trap '' INT TERM HUP # an interrupted clean-up would leave the cluster running
  if ((status > 0 && status < 129)) && $CLUSTER_UP; then print_logs >&2; fi
  # After a failed `down`, the folder holds what a second one needs.
  as_root tests/e2e/node-cluster.sh down "$WORK/cluster" || die "could not stop the cluster in $WORK/cluster"
  as_root rm -rf --one-file-system "$WORK"
  exit "$status"
}

check_machine
install_system_packages
install_kubernetes

CLUSTER_UP=false
WORK=$(mktemp -d -t bumper-e2e.XXXXXX)
trap clean_up EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

make_dist
build_example_image
start_cluster
follow_getting_started
install_bumper
for NS in "${SCENARIOS[@]}"; do
  say "scenario: $NS"
  create_restricted_namespace "$NS"
  "scenario_$NS"
done
check_bumper_never_crashed
report_memory
say passed
