"""Start a Dask scheduler and workers over SSH, run `ustat run` on them, and stop them."""

import argparse
import sys

from distributed import Security, SSHCluster

from ustat_dask.cli import main

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--hosts", required=True, help="A,B,C: the scheduler's, then the workers'")
parser.add_argument("--workers", type=int, default=1, help="per host, of one thread each")
parser.add_argument("--memory", default="2GB", help="per worker")
parser.add_argument("--python", help="on the hosts; default: the same path as here")
parser.add_argument("--ssh-config", help="default: ~/.ssh/config")
parser.add_argument("job", nargs=argparse.REMAINDER, help="the arguments of ustat run")

if __name__ == "__main__":
    options = parser.parse_args()
    hosts = options.hosts.split(",")
    if len(hosts) < 2:
        parser.error("--hosts needs a scheduler and a worker; a host may be named twice")
    if not Security().require_encryption:
        sys.exit("whoever reaches the hosts could run code as you; set up deploy/tls first")
    # Dask hands its settings, and so the paths of the certificates, to each process it starts.
    private = {"protocol": "tls", "dashboard_address": "127.0.0.1:0"}
    with SSHCluster(
        hosts,
        connect_options={"config": [options.ssh_config]} if options.ssh_config else {},
        scheduler_options={"host": hosts[0], "port": 0, **private},
        worker_options={
            "n_workers": options.workers,
            "nthreads": 1,
            "memory_limit": options.memory,
            **private,
        },
        remote_python=options.python,
    ) as cluster:
        status = main(["run", *options.job, "--scheduler", cluster.scheduler_address])
    sys.exit(status)
