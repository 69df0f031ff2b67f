"""Checks the files of docker/ with the tools that will read them. It starts nothing, and needs no Docker engine."""

import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path

import apt_packages
from install import DUCKDB_VERSION, conda_environment
from servers import ROOT

TOOLS = Path(os.environ["LOGWAKE_TOOLS"])
DOCKER = ROOT / "docker"
ALERTS = DOCKER / "prometheus/alerts.yml"
COMPOSE_VERSION = "5.5.1"
KUBERNETES_VALIDATE_VERSION = "1.37.0"
SECRETS = ["POSTGRES_PASSWORD", "CLICKHOUSE_PASSWORD", "GRAFANA_PASSWORD", "LOGWAKE_TOKEN"]
GRAFANA_VARIABLES = {"$job": "logwake", "$pipeline": ".+", "$__rate_interval": "1m"}

Problems = Iterator[str]


def output(*command: str | Path, variables: dict[str, str] | None = None) -> str:
    """Ends the program with what the command said, if that fails."""
    environment = os.environ | (variables or {})
    result = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stdout}")
    return result.stdout


def debian() -> Path:
    """Prometheus and systemd, in the versions of the system's release. conda-forge's Prometheus has no promtool."""

    def download(apt: Callable[..., str]) -> None:
        found = apt("apt-cache", "search", "--names-only", "^(prometheus|promtool)$")
        apt("apt-get", "download", *(line.split()[0] for line in found.splitlines()))
        flags = ["--download-only", "--reinstall", "--no-install-recommends", "--yes"]
        apt("apt-get", "install", *flags, "systemd", "libsystemd-shared")

    apt_packages.unpack(TOOLS / "deploy-debian", download)
    return TOOLS / "deploy-debian"


def dashboard_queries() -> list[str]:
    panels = json.loads((DOCKER / "grafana/dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    return [re.sub(r"\$\w+", lambda name: GRAFANA_VARIABLES[name[0]], query) for query in queries]


def dockerfile() -> Problems:
    text, package = (DOCKER / "Dockerfile").read_text(), tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]
    for wanted in [f"FROM rust:{package['rust-version']}-", f'@{DUCKDB_VERSION}"']:
        if wanted not in text:
            yield f"the Dockerfile lacks {wanted}, which is the version that the tests use"
    copied = {name for line in re.findall(r"^COPY (?!--)(.*)", text, re.MULTILINE) for name in line.split()[:-1]}
    sent = re.findall(r"^!(.*)", (DOCKER / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    needed = {"Cargo.toml", "Cargo.lock", "src", "benches", "tests"} | {path.name for path in ROOT.glob("build.rs")}
    for source in (ROOT / "src").rglob("*.rs"):
        for name in re.findall(r'include_(?:str|bytes)!\(\s*"([^"]+)"', source.read_text()):
            needed.add((source.parent / name).resolve().relative_to(ROOT).parts[0])
    for name in sorted(needed - copied.intersection(sent)):
        yield f"the build needs {name}: copy it in the Dockerfile, and allow it in Dockerfile.dockerignore"


def compose() -> Problems:
    prefix = conda_environment(TOOLS / f"docker-compose-{COMPOSE_VERSION}", f"docker-compose =={COMPOSE_VERSION}")
    options = ["-f", str(DOCKER / "compose.yaml"), "--env-file", os.devnull, "--profile", "*"]
    command = [str(prefix / "bin/docker-compose"), *options, "config", "--format", "json"]
    services = json.loads(output(*command, variables=dict.fromkeys(SECRETS, "given")))["services"]
    for name, service in services.items():
        for port in service.get("ports", []):
            if port.get("host_ip") != "127.0.0.1":
                yield f"compose.yaml publishes {name}'s port {port['target']} beyond loopback"
        for volume in service["volumes"]:
            if volume["type"] == "bind" and not Path(volume["source"]).exists():
                yield f"compose.yaml mounts {volume['source']}, which doesn't exist"
        for variable, value in service.get("environment", {}).items():
            if re.search("PASSWORD|TOKEN", variable) and value != "given":
                yield f"compose.yaml has a value of its own for {name}'s {variable}"
    for name in re.findall(r"\$\{(\w+)\}", (DOCKER / "logwake.toml").read_text()):
        if name not in services["logwake"]["environment"]:
            yield f"compose.yaml doesn't give logwake {name}, which logwake.toml needs"


def kubernetes() -> Problems:
    prefix = TOOLS / f"kubernetes-validate-{KUBERNETES_VALIDATE_VERSION}"
    if not prefix.exists():
        package = f"kubernetes-validate=={KUBERNETES_VALIDATE_VERSION}"
        output(sys.executable, "-m", "pip", "install", "--no-compile", "--target", prefix, package)
    command = [sys.executable, "-m", "kubernetes_validate", "--strict", "--quiet", str(DOCKER / "kubernetes.yaml")]
    # An unknown kind is only a warning.
    yield from output(*command, variables={"PYTHONPATH": str(prefix)}).splitlines()


def systemd() -> Problems:
    prefix = debian()
    units = next(prefix.glob("**/systemd/system/sysinit.target")).parent
    libraries = f"{prefix}/libraries/systemd:{prefix}/libraries"
    with tempfile.TemporaryDirectory() as folder:
        # It wants each command's program to be installed.
        text = re.sub(r"^(Exec\w+)=\S+", r"\1=/bin/true", (DOCKER / "logwake.service").read_text(), flags=re.MULTILINE)
        (unit := Path(folder, "logwake.service")).write_text(text)
        command = [str(prefix / "usr/bin/systemd-analyze"), "verify", "--man=no", str(unit)]
        # An unknown key is only a warning.
        said = output(*command, variables={"LD_LIBRARY_PATH": libraries, "SYSTEMD_UNIT_PATH": f"{folder}:{units}"})
    yield from (line for line in said.splitlines() if unit.name in line)


def prometheus() -> Problems:
    promtool, tests = debian() / "usr/bin/promtool", ALERTS.with_name("alerts.test.yml")
    output(promtool, "check", "config", "--syntax-only", ALERTS.with_name("prometheus.yml"))
    output(promtool, "test", "rules", tests)
    for rule in ALERTS.read_text().split("- alert: ")[1:]:
        name = rule.split()[0]
        if "remedy: " not in rule:
            yield f"{name} has no remedy"
        if f'"{name}"' not in tests.read_text():
            yield f"{name} fires in no case of {tests.name}"
    with tempfile.TemporaryDirectory() as folder:
        rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(dashboard_queries())]
        (queries := Path(folder, "dashboard")).write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
        output(promtool, "check", "rules", ALERTS, queries)


def main() -> None:
    checks = [dockerfile, compose, kubernetes, systemd, prometheus]
    if problems := [problem for check in checks for problem in check()]:
        sys.exit("\n".join(problems))
    print("The files of docker/ pass their checks")


if __name__ == "__main__":
    main()
