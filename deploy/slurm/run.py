"""Start Dask workers as SLURM jobs, run `ustat run` on them, and cancel the jobs."""

import argparse
import sys

from dask_jobqueue import SLURMCluster
from distributed import Security

from ustat_dask.cli import main

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--interface", default="lo", help="the network of the nodes, such as ib0")
parser.add_argument("--jobs", type=int, default=2)
parser.add_argument("--cores", type=int, default=1, help="per job; each gets a worker")
parser.add_argument("--memory", default="2GB", help="per job")
parser.add_argument("--walltime", default="01:00:00")
parser.add_argument("--queue")
parser.add_argument("--account")
parser.add_argument("--logs", default="slurm-logs", help="a folder that the nodes can write")
parser.add_argument("job", nargs=argparse.REMAINDER, help="the arguments of ustat run")

if __name__ == "__main__":
    options, security = parser.parse_args(), Security()
    if not security.require_encryption:
        sys.exit("other users of the nodes could run code as you; set up deploy/tls first")
    with SLURMCluster(
        cores=options.cores,
        processes=options.cores,
        memory=options.memory,
        walltime=options.walltime,
        queue=options.queue,
        account=options.account,
        log_directory=options.logs,
        interface=options.interface,
        security=security,
        scheduler_options={"dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--dashboard-address", "127.0.0.1:0"],
    ) as cluster:
        cluster.scale(jobs=options.jobs)
        print(f"dashboard: {cluster.dashboard_link}", file=sys.stderr)
        status = main(["run", *options.job, "--scheduler", cluster.scheduler_address])
    sys.exit(status)
