# shellcheck shell=bash
# A throwaway etcd and kube-apiserver on loopback. Source this from the repository's root and call
# start_control_plane. When the script ends, however it ends, its background jobs and $WORK go too.

BIN=$PWD/.testbed/bin

die() { echo "error: $*" >&2; exit 1; }

# wait_for WHAT COMMAND...: repeats the command until it succeeds.
wait_for() {
  local what=$1 deadline=$((SECONDS + 90))
  shift
  until "$@"; do
    ((SECONDS < deadline)) || die "timed out waiting for $what"
    sleep 0.1
  done
}

alive() { kill -0 "$1" 2>/dev/null; }

# logged_or_dead PID LOG TEXT
logged_or_dead() { grep -qs "$3" "$2" || ! alive "$1"; }

clean_up() {
  local status=$? log job
  trap '' INT TERM HUP PIPE
  set +e
  # Nothing here is worth a graceful shutdown, which takes an API server with open watches a minute.
  {
    for job in $(jobs -pr); do kill -KILL "$job"; done
    wait
  } 2>/dev/null
  if ((status > 0 && status < 128)); then
    for log in "$WORK"/*.log; do
      [[ -s $log ]] && echo "--- the end of ${log##*/}" && tail -n 10 "$log" | cut -c 1-300
    done >&2
  fi
  rm -rf "$WORK"
}

# serve NAME TEXT: runs run_NAME on a free port, left in PORT, until it logs TEXT.
#
# Only binding a port proves it free, so a server that loses one is started again on another. TEXT
# comes after the bind, so no client is ever pointed at someone else's server.
serve() {
  local name=$1 log=$WORK/$1.log _
  for _ in 1 2 3 4 5; do
    PORT=$((20000 + RANDOM % 12000)) # below the range that outgoing connections take
    rm -f "$log"
    "run_$name" >"$log" 2>&1 &
    wait_for "$name to start" logged_or_dead $! "$log" "$2"
    alive $! && return
    grep -q 'address already in use' "$log" || break
  done
  die "$name did not start"
}

run_etcd() {
  local client=http://127.0.0.1:$PORT peer=http://127.0.0.1:$((PORT + 1))
  exec "$BIN/etcd" --data-dir "$WORK/etcd-$PORT" \
    --listen-client-urls "$client" --advertise-client-urls "$client" \
    --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer"
}

run_apiserver() {
  # Without the endpoint reconciler, a loopback address may be advertised.
  exec "$BIN/kube-apiserver" --etcd-servers "http://127.0.0.1:$ETCD_PORT" \
    --bind-address 127.0.0.1 --secure-port "$PORT" --cert-dir "$WORK/certs" \
    --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
    --token-auth-file "$WORK/tokens.csv" --authorization-mode RBAC \
    --feature-gates MutatingAdmissionPolicy=true --runtime-config admissionregistration.k8s.io/v1beta1=true \
    --service-cluster-ip-range 10.0.0.0/24 --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file "$WORK/signing.key" --service-account-signing-key-file "$WORK/signing.key"
}

kubectl() { "$BIN/kubectl" --kubeconfig "$KUBECONFIG" --request-timeout 30s "$@"; }

api_ready() { kubectl get --raw /readyz >/dev/null 2>&1 && kubectl get namespace default >/dev/null 2>&1; }

# Sets WORK, a private scratch folder, and KUBECONFIG, an administrator's.
start_control_plane() {
  local token
  [[ -x $BIN/kube-apiserver ]] || die "no control plane in .testbed/bin; run \`make tools\`"
  WORK=$(mktemp -d "${BIN%/*}/run.XXXXXX")
  trap clean_up EXIT
  trap 'exit 129' HUP
  trap 'exit 130' INT
  trap 'exit 141' PIPE
  trap 'exit 143' TERM

  # Keep kubectl out of ~/.kube, and loopback traffic out of a proxy.
  export KUBECONFIG=$WORK/kubeconfig KUBECACHEDIR=$WORK/cache KUBERC=off
  unset HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy

  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >"$WORK/tokens.csv"
  openssl genrsa -out "$WORK/signing.key" 2048 2>/dev/null

  serve etcd 'ready to serve client requests'
  ETCD_PORT=$PORT
  serve apiserver 'Serving securely on'
  cat >"$KUBECONFIG" <<END
apiVersion: v1
kind: Config
current-context: throwaway
contexts: [{name: throwaway, context: {cluster: throwaway, user: admin, namespace: default}}]
clusters: [{name: throwaway, cluster: {server: "https://127.0.0.1:$PORT", certificate-authority: certs/apiserver.crt}}]
users: [{name: admin, user: {token: "$token"}}]
END
  wait_for "the API server to be ready" api_ready
}
