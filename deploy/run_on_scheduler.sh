#!/usr/bin/env bash
# Start a Dask scheduler and workers on this machine, run one job on them, and stop them.
# The arguments are those of `ustat run`:
#
#   WORKERS=4 deploy/run_on_scheduler.sh scatter mnist.zarr --value images --value label
set -euo pipefail

work=$(mktemp -d)
pids=()
stop() {
  for ((i = ${#pids[@]} - 1; i >= 0; i--)); do
    kill "${pids[i]}" 2>/dev/null || true
    wait "${pids[i]}" 2>/dev/null || true
  done
  rm -rf "$work"
}
trap stop EXIT

# Whoever reaches a scheduler can run code on it. Loopback keeps out other machines, and throwaway
# certificates keep out the other users of this one.
"$(dirname "${BASH_SOURCE[0]}")/tls/make_certificates.sh" "$work/tls" >/dev/null || {
  echo "the cluster's certificates need OpenSSL 3" >&2
  exit 1
}
comm=DASK_DISTRIBUTED__COMM
export "${comm}__REQUIRE_ENCRYPTION=True" "${comm}__DEFAULT_SCHEME=tls"
export "${comm}__TLS__CA_FILE=$work/tls/authority.pem"
for role in scheduler worker client; do
  setting=${comm}__TLS__$(tr '[:lower:]' '[:upper:]' <<<"$role")
  export "${setting}__CERT=$work/tls/$role.pem" "${setting}__KEY=$work/tls/$role.key"
done

dask scheduler --host 127.0.0.1 --port 0 --dashboard-address 127.0.0.1:0 \
  --scheduler-file "$work/scheduler.json" >"$work/log" 2>&1 &
pids+=($!)
dask worker --scheduler-file "$work/scheduler.json" --host 127.0.0.1 \
  --dashboard-address 127.0.0.1:0 --local-directory "$work" \
  --nworkers "${WORKERS:-2}" --nthreads 1 --memory-limit "${MEMORY:-1GB}" >>"$work/log" 2>&1 &
pids+=($!)

ready=
for _ in $(seq 300); do
  if [ "$(grep -c 'Registered to' "$work/log")" -ge "${WORKERS:-2}" ]; then
    ready=yes
    break
  fi
  kill -0 "${pids[@]}" 2>/dev/null || break
  sleep 0.2
done
if [ -z "$ready" ]; then
  cat "$work/log" >&2
  echo "the cluster did not start" >&2
  exit 1
fi

ustat run "$@" --scheduler "$work/scheduler.json"
