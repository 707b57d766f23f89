"""The container files are validated, not run."""

import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from importlib.resources import files

import jsonschema
import kubernetes_validate
import pytest
import yaml

import ustat_dask as ud
from ustat_dask.cli import command

CRD = "operator/deployment/helm/dask-kubernetes-operator/crds/daskjob.yaml"


def strict(schema):
    """An API server drops a misspelt field without a word, so unknown ones are forbidden."""
    if isinstance(schema, list):
        return [strict(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    closed = {"additionalProperties": False} if "properties" in schema else {}
    return closed | {key: strict(value) for key, value in schema.items()}


def validate(text):
    policy, job = yaml.safe_load_all(text)
    kubernetes_validate.validate(policy, kubernetes_validate.latest_version(), strict=True)
    crd = yaml.safe_load((files("dask_kubernetes") / CRD).read_text())["spec"]
    (version,) = crd["versions"]
    assert job["apiVersion"] == f"{crd['group']}/{version['name']}"
    assert job["kind"] == crd["names"]["kind"]
    schema = version["schema"]["openAPIV3Schema"]["properties"]["spec"]
    jsonschema.Draft4Validator(strict(schema)).validate(job["spec"])
    return job["spec"]


def test_kubernetes(deploy):
    text = (deploy / "kubernetes/job.yaml").read_text()
    runner = validate(text)["job"]["spec"]
    (container,), (waiting,) = runner["containers"], runner["initContainers"]
    assert runner["restartPolicy"] == "Never"
    assert "'ustat-scheduler:8786'" in waiting["args"][-1]
    assert command._parser().parse_args(container["args"][1:]).statistic == "distance"
    assert text.count("image:") == text.count(f"image: ustat-dask:{ud.__version__}")
    for field in "policyTypes", "replicas", "mountPath", "readinessProbe", "targetPort":
        with pytest.raises((jsonschema.ValidationError, kubernetes_validate.ValidationError)):
            validate(text.replace(field, field + "x"))


def test_compose(deploy, tmp_path):
    def config(text):
        (tmp_path / "compose.yaml").write_text(text)
        command = ["docker-compose", "-f", tmp_path / "compose.yaml", "config"]
        env = {**os.environ, "DATA": str(tmp_path)}
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)

    text = (deploy / "docker/compose.yaml").read_text()
    done = config(text)
    assert done.returncode == 0, done.stderr
    services = yaml.safe_load(done.stdout)["services"]
    assert command._parser().parse_args(services["job"]["command"][1:]).statistic == "distance"
    assert not any("ports" in service for service in services.values())
    assert config(text.replace("healthcheck", "healthchek")).returncode


def test_the_dockerfile_copies_all_that_the_package_needs(deploy, tmp_path):
    for line in (deploy / "docker/Dockerfile").read_text().splitlines():
        if line.startswith("COPY "):
            *sources, target = shlex.split(line)[1:]
            target = tmp_path / target.lstrip("/")
            target.mkdir(parents=True, exist_ok=True)
            for source in sources:
                assert f"!{source}\n" in (deploy.parent / ".dockerignore").read_text()
                if (deploy.parent / source).is_dir():
                    shutil.copytree(deploy.parent / source, target, dirs_exist_ok=True)
                else:
                    shutil.copy(deploy.parent / source, target)
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel"]
    subprocess.run(build, cwd=tmp_path / "src", check=True, timeout=60)
    (wheel,) = (tmp_path / "src/dist").iterdir()
    assert "ustat_dask/cli/command.py" in zipfile.ZipFile(wheel).namelist()
