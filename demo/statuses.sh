# shellcheck shell=bash
# Takes the place of pods.sh on a machine without kube-controller-manager, or without cargo.
#
# It makes no Pod objects. It writes the status that each Deployment in the namespace `default` would have if it ran
# an app that reads the key `workers` of the ConfigMap `shop` at its start, and crashes unless that is a number.
# Like real pods, the simulated ones restart only when the pod template changes. A Deployment is in one of these phases:
#
#   starting  Its new pods are not ready yet. Any old ones go on serving.
#   crashing  Its new pods have crashed.
#   stuck     They still crash, and progressDeadlineSeconds has passed.
#   restored  Its pod template is again the one with which its pods are ready.
#   ready     All of its pods are new and ready.

readonly POD_START_SECONDS=2

describe_pods() {
  say "etcd, kube-apiserver and bumper are real. There are no pods, as kube-controller-manager or cargo is missing, so" \
    "a script writes each Deployment's status. Its pretend app crashes unless the setting 'workers' is a number."
}

# workers_are_valid TEMPLATE: reads the revision that the template pins, as the admission policy would have a pod do.
workers_are_valid() {
  local workers source=shop
  [[ ! $1 =~ configmap/shop=([0-9a-f]+) ]] || source+=-${BASH_REMATCH[1]}
  workers=$(kubectl get configmap "$source" --ignore-not-found -o 'jsonpath={.data.workers}') || return
  if [[ $workers =~ ^[0-9]+$ ]]; then echo true; else echo false; fi
}

# write_status NAME GENERATION PHASE REPLICAS OLD_PODS
write_status() {
  local name=$1 generation=$2 phase=$3 replicas=$4 old=$5
  # A rolling update tries one pod beside the old ones. A Deployment that has none starts all of its pods.
  local updated=$((old > 0 ? 1 : replicas)) available=$old progressing=True reason=ReplicaSetUpdated
  case $phase in
    ready) updated=$replicas available=$replicas old=0 reason=NewReplicaSetAvailable ;;
    stuck) progressing=False reason=ProgressDeadlineExceeded ;;
  esac
  kubectl patch deployment "$name" --subresource status --type merge -p "status:
    observedGeneration: $generation
    replicas: $((old + updated))
    updatedReplicas: $updated
    readyReplicas: $available
    availableReplicas: $available
    conditions:
      - {type: Progressing, status: '$progressing', reason: $reason, message: The pods are simulated.,
         lastUpdateTime: '$(date -u +%Y-%m-%dT%H:%M:%SZ)'}" >/dev/null
}

# advance UID NAME GENERATION REPLICAS DEADLINE TEMPLATE: moves one Deployment on. A file remembers where it was.
advance() {
  local state=$WORK/pods/$1 name=$2 generation=$3 replicas=$4 deadline=$5 template=$6
  local last_generation='' last_phase='' last_template='' started=0 valid='' serving=0 phase
  [[ ! -f $state ]] || read -r last_generation last_phase started valid serving last_template <"$state"

  if [[ $template != "$last_template" && -f $state.ready && $template == "$(<"$state.ready")" ]]; then
    note restored "$name"
    started=0 valid=true phase=ready
  elif [[ $template != "$last_template" ]]; then
    valid=$(workers_are_valid "$template") || return
    started=$SECONDS last_phase='' phase=starting
  elif ((SECONDS - started < POD_START_SECONDS)); then
    phase=starting
  elif [[ $valid == true ]]; then
    phase=ready serving=$replicas
    echo "$template" >"$state.ready"
  elif ((SECONDS - started < deadline)); then
    phase=crashing
  else
    phase=stuck
  fi

  [[ $generation != "$last_generation" || $phase != "$last_phase" ]] || return 0
  # The note comes first, so that the timeline has it before anyone can act on the status.
  [[ $phase == "$last_phase" ]] || note "$phase" "$name"
  write_status "$name" "$generation" "$phase" "$replicas" "$serving" || return
  echo "$generation $phase $started $valid $serving $template" >"$state"
}

simulate_pods() {
  local fields='{.metadata.uid} {.metadata.name} {.metadata.generation} {.spec.replicas}'
  fields+=' {.spec.progressDeadlineSeconds} {.spec.template}'
  local uid name generation replicas deadline template
  trap 'exit 0' TERM
  # What fails, as when a user has just deleted a Deployment, is logged and tried again in the next round.
  set +e
  while sleep 0.4; do
    kubectl get deployments -o "jsonpath={range .items[*]}$fields{'\n'}{end}" >"$WORK/deployments"
    while read -r uid name generation replicas deadline template; do
      advance "$uid" "$name" "$generation" "$replicas" "$deadline" "$template"
    done <"$WORK/deployments"
  done
}

start_pods() {
  mkdir "$WORK/pods"
  simulate_pods >"$WORK/pods.log" 2>&1 &
  PODS=$!
}

stop_pods() {
  kill -TERM "$PODS"
  wait "$PODS"
}

show_crashing_pod() { show "kubectl get deployment $1"; }
drain_a_pod_of() { :; }
pod_names() { :; }
