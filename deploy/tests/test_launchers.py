"""The sample job by hand with TLS, under SLURM and over SSH, on real servers."""

import os
import re
import shutil
import socket
import ssl
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

SLURM = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=/run/munge/socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
MailProg=/bin/true
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=main Nodes=localhost Default=YES State=UP
"""
SSHD = """
ListenAddress 127.0.0.1:2222
HostKey {folder}/host
AuthorizedKeysFile {folder}/user.pub
AuthenticationMethods publickey
StrictModes no
UsePAM yes
PidFile none
"""
SSH = """
Port 2222
IdentityFile {folder}/user
UserKnownHostsFile {folder}/known_hosts
"""
SCHEDULER = "dask scheduler --host 127.0.0.1 --port 8786 --dashboard-address 127.0.0.1:8787"
WORKER = "worker {}://127.0.0.1:8786 --host 127.0.0.1 --nthreads 1 --dashboard-address 127.0.0.1:0"


def no_dask_is_left():
    commands = (" ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"]))
    return not any(
        "distributed.cli" in c or ("multiprocessing" in c and "spawn" in c) for c in commands
    )


def test_tls(job, serve, certify):
    tls, flags = certify(), ["--scheduler", "tls://127.0.0.1:8786"]
    serve(*SCHEDULER.split(), port=8786, env=tls)
    serve("dask", *WORKER.format("tls").split(), env=tls)
    job.check(job.run("ustat", "run", flags=flags, env=tls))

    listeners = [c.laddr.ip for c in psutil.net_connections() if c.status == "LISTEN"]
    assert set(listeners) == {"127.0.0.1"}
    for stranger in {}, certify():
        refused = job.run("ustat", "run", flags=flags, env=stranger)
        assert refused.returncode == 1 and "needs a certificate" in refused.stderr
    assert job.run("ustat", "run", flags=["--scheduler", "tcp://127.0.0.1:8786"]).returncode == 1

    # The refusal is the scheduler's own, also of a client that trusts it.
    trusting = ssl.create_default_context(
        cafile=Path(tls["DASK_CONFIG"]).with_name("authority.pem")
    )
    trusting.check_hostname = False
    with (
        socket.create_connection(("127.0.0.1", 8786), 10) as plain,
        pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"),
    ):
        trusting.wrap_socket(plain).recv(1)


@pytest.mark.parametrize(("version", "state"), [(None, "not installed"), ("0.0.1", "at version")])
def test_workers_from_another_environment(job, serve, tmp_path, version, state):
    if version:
        (tmp_path / "ustat_dask.py").write_text(f"__version__ = {version!r}")
    serve(*SCHEDULER.split(), port=8786)
    # Without `site`, Python finds the libraries but not the editable install of this package.
    path = {"PYTHONPATH": sysconfig.get_path("purelib")}
    worker = [*WORKER.format("tcp").split(), "--no-nanny"]
    serve(sys.executable, "-S", "-m", "dask", *worker, env=path)
    done = job.run("ustat", "run", flags=["--scheduler", "tcp://127.0.0.1:8786"])
    assert done.returncode == 1
    assert re.search(f"ustat: error: ustat_dask is {state}.* on the workers 'tcp", done.stderr)


def test_slurm(job, serve, certify, until, deploy, tmp_path):
    (tmp_path / "slurm.conf").write_text(SLURM.format(folder=tmp_path))
    env = {"SLURM_CONF": str(tmp_path / "slurm.conf"), **certify()}
    munge = Path("/run/munge")
    munge.mkdir()
    (munge / "key").write_bytes(os.urandom(128))
    (munge / "key").chmod(0o600)
    files = (f"--{name}-file={munge / name}" for name in ("key", "pid", "seed"))
    serve("munged", "--foreground", "--force", f"--socket={munge}/socket", *files)
    until((munge / "socket").exists)
    serve("slurmctld", "-D", port=6817, env=env)
    serve("slurmd", "-D", port=6818, env=env)

    def ask(*command):
        return subprocess.check_output(command, env={**os.environ, **env}, text=True, timeout=60)

    until(lambda: "idle" in ask("sinfo"))
    launcher = sys.executable, deploy / "slurm/run.py", "--logs", tmp_path / "logs"
    job.check(job.run(*launcher, env=env))
    assert any("Registered to" in log.read_text() for log in (tmp_path / "logs").iterdir())
    until(lambda: not ask("squeue", "--noheader"))
    until(no_dask_is_left)
    assert "set up deploy/tls" in job.run(*launcher).stderr

    ask("scontrol", "update", "PartitionName=main", "State=DOWN")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(job.run, *launcher, env=env)
        until(lambda: len(ask("squeue", "--noheader").splitlines()) == 2)
        ask("scancel", "--me")
        assert waiting.result().returncode and "no SLURM job is left" in waiting.result().stderr


def test_ssh(job, serve, certify, until, deploy, tmp_path):
    for key in "host", "user":
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    (tmp_path / "known_hosts").write_text(f"[127.0.0.1]:2222 {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "sshd_config").write_text(SSHD.format(folder=tmp_path))
    (tmp_path / "config").write_text(SSH.format(folder=tmp_path))
    os.mkdir("/run/sshd")
    log = serve(shutil.which("sshd"), "-De", "-f", tmp_path / "sshd_config", port=2222)
    hosts = "--hosts", "127.0.0.1,127.0.0.1,127.0.0.1", "--ssh-config", tmp_path / "config"
    launcher = sys.executable, deploy / "ssh/run.py", *hosts
    job.check(job.run(*launcher, env=certify()))
    assert log.read_text().count("Accepted publickey") == 3
    until(no_dask_is_left)
    assert "set up deploy/tls" in job.run(*launcher).stderr
