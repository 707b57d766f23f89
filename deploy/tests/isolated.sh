#!/usr/bin/env bash
# Run a command with a network, a process table, a host name and a /run of its own. Nothing that it
# starts can be reached from outside, or outlives it.
set -euo pipefail
for program in unshare ip openssl munged slurmctld slurmd sshd ssh-keygen docker-compose; do
  PATH=$PATH:/usr/sbin command -v "$program" >/dev/null || {
    echo "$program is missing; see deploy/README.md for what these tests need" >&2
    exit 1
  }
done
[ "$(id -u)" = 0 ] || { echo "these tests need root, for namespaces and SLURM" >&2; exit 1; }

# The shell stays as the first process, to reap orphans.
exec unshare --net --pid --mount --uts --fork --kill-child --mount-proc bash -ec '
  ip link set lo up
  # With 127.0.0.1 alone, getaddrinfo tells SLURM that there is no IPv4.
  ip address add 127.0.0.2/8 dev lo
  hostname localhost
  mount -t tmpfs tmpfs /run
  PATH=$PATH:/usr/sbin USTAT_ISOLATED=1 timeout 900 "$@"
  exit' - "$@"
