"""Start Dask workers as SLURM jobs, run `ustat run` on them, and cancel the jobs."""

import argparse
import os
import signal
import subprocess
import sys
import threading
import time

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

POLL_SECONDS = 10


def end_when_no_job_is_left(cluster):
    """A job that reaches its walltime is not replaced, and the run would wait for ever."""
    while True:
        time.sleep(POLL_SECONDS)
        if cluster.scheduler.workers:
            continue
        jobs = {str(job.job_id) for job in list(cluster.workers.values())}
        queue = subprocess.run(["squeue", "--me", "-h", "-o", "%i"], capture_output=True, text=True)
        if queue.returncode == 0 and "None" not in jobs and not jobs & set(queue.stdout.split()):
            print("no SLURM job is left; raise --walltime, or see --logs", file=sys.stderr)
            return os.kill(os.getpid(), signal.SIGTERM)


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
        threading.Thread(target=end_when_no_job_is_left, args=[cluster], daemon=True).start()
        status = main(["run", *options.job, "--scheduler", cluster.scheduler_address])
    sys.exit(status)
