"""Installs servers from conda-forge, Debian, npm, PyPI, Maven Central and Go's modules.

Usage: install.py FOLDER
    [postgres-VERSION | mysql-VERSION | mariadb | kafka | minio | azurite | warehouse-NAME | queue-NAME
    | destination-GROUP | rabbitmq | artemis | kinesalite | mailpit | mongodb | rclone | redis | solr | spark | peers
    | fake-gcs-server | samba | vsftpd | chromium | console]...
"""

import asyncio
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from rattler import VirtualPackage, install, solve

import apt_packages

CONDA_SERVERS = {
    "mailpit": "mailpit 1.30.*",
    "minio": "minio-server",
    "mongodb": "mongodb 8.*",
    "rabbitmq": "rabbitmq-server 4.2.*",
    "rclone": "rclone 1.73.*",
    "redis": "redis-server 8.*",
    "solr": "apache-solr 10.*",
}
NPM_VERSIONS = {"azurite": "3.35.0", "kinesalite": "3.3.3"}
DUCKDB_VERSION = "2.0.0-r.1"
GO_PROGRAMS = {"fake-gcs-server": "github.com/fsouza/fake-gcs-server@v1.56.1"}
POM = Path(__file__).resolve().parents[2] / "tests" / "servers" / "pom.xml"
PEERS_POM = POM.parents[2] / "benches" / "pom.xml"
CONSOLE_TESTS = POM.parents[1] / "console"
REGISTRY = "io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all"
ARTEMIS = "org.apache.activemq:apache-artemis:2.40.0:tar.gz:bin"
OLDEST_JAVA = 17
OLDEST_NODE = (20, 19)
PYSPARK = "pyspark==4.2.0"
DELTA_JARS = ["io.delta:delta-spark_4.2_2.13:4.4.1", "io.delta:delta-storage:4.4.1"]


def conda_environment(prefix: Path, *specs: str) -> Path:
    finished = prefix / ".finished"

    async def create() -> None:
        records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
        await install(records, prefix, show_progress=False)

    if not finished.exists():
        print(f"Installing {', '.join(specs)} into {prefix}")
        shutil.rmtree(prefix, ignore_errors=True)
        asyncio.run(create())
        finished.touch()
    return prefix


def node(tools: Path) -> Path:
    """The system's, if it is recent and has npm."""
    if (found := shutil.which("node")) and shutil.which("npm"):
        version = subprocess.run([found, "--version"], capture_output=True, text=True).stdout
        if tuple(map(int, re.findall(r"\d+", version))) >= OLDEST_NODE:
            return Path(found)
    return conda_environment(tools / "node", "nodejs") / "bin/node"


def npm(tools: Path, folder: Path, *arguments: str) -> None:
    environment = {**os.environ, "PATH": f"{node(tools).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["npm", "--silent", *arguments], cwd=folder, env=environment, stdout=subprocess.DEVNULL, check=True)


def duckdb_library(tools: Path) -> None:
    library = tools / f"libduckdb-{DUCKDB_VERSION}"
    if not library.exists():
        print(f"Installing libduckdb {DUCKDB_VERSION} into {tools}")
        processor = "x64" if platform.machine() == "x86_64" else "arm64"
        package = f"@duckdb/node-bindings-{sys.platform}-{processor}@{DUCKDB_VERSION}"
        member = "package/libduckdb." + ("dylib" if sys.platform == "darwin" else "so")
        with tempfile.TemporaryDirectory(dir=tools) as scratch:
            npm(tools, Path(scratch), "pack", package)
            with tarfile.open(next(Path(scratch).glob("*.tgz"))) as archive:
                content = archive.extractfile(member)
                if content is None:
                    sys.exit(f"{package} holds no {member}")
                unpacked = Path(scratch, "library")
                unpacked.write_bytes(content.read())
            unpacked.rename(library)
    link = tools / "libduckdb"
    link.unlink(missing_ok=True)
    link.symlink_to(library.name)


def go_program(prefix: Path) -> None:
    finished, wanted = prefix / ".finished", GO_PROGRAMS[prefix.name]
    if finished.exists() and finished.read_text() == wanted:
        return
    print(f"Building {wanted} into {prefix}")
    go = shutil.which("go") or conda_environment(prefix.with_name("go"), "go-nocgo") / "bin/go"
    environment = {**os.environ, "GOBIN": str(prefix / "bin"), "CGO_ENABLED": "0"}
    # Without optimizing, it builds in less time.
    subprocess.run(
        [go, "install", "-gcflags=all=-N -l -dwarf=false", "-ldflags=-s", wanted], env=environment, check=True
    )
    finished.write_text(wanted)


def maven(prefix: Path, pom: Path, goal: str, option: str, folder: str) -> str:
    """Gives the Java that it ran with."""
    java, program, environment = shutil.which("java"), shutil.which("mvn"), dict(os.environ)
    version = (
        re.search(r"\d+", subprocess.run([java, "--version"], capture_output=True, text=True).stdout) if java else None
    )
    if java is None or program is None or version is None or int(version[0]) < OLDEST_JAVA:
        home = conda_environment(prefix.with_name("java"), f"openjdk {OLDEST_JAVA}.*", "maven")
        java, program, environment["JAVA_HOME"] = str(home / "bin/java"), str(home / "bin/mvn"), str(home / "lib/jvm")
    options = [f"-D{option}", f"-DoutputDirectory={prefix / folder}", f"-DmarkersDirectory={prefix / 'markers'}"]
    subprocess.run([program, "-B", "-q", "-f", pom, f"dependency:{goal}", *options], env=environment, check=True)
    return java


def peers(prefix: Path) -> None:
    """What only the benchmark needs: kcat, and an Avro converter."""
    conda_environment(prefix.with_name("kcat"), "kafkacat")
    finished = prefix / ".finished"
    if not finished.exists() or finished.read_text() != PEERS_POM.read_text():
        shutil.rmtree(prefix, ignore_errors=True)
        maven(prefix, PEERS_POM, "copy-dependencies", "includeScope=runtime", "jars")
        finished.write_text(PEERS_POM.read_text())


def kafka(prefix: Path) -> None:
    """Kafka, Kafka Connect with Debezium, a schema registry, and a link to the Java that runs them."""
    finished = prefix / ".finished"
    if finished.exists() and finished.read_text() == POM.read_text() and (prefix / "java").exists():
        return
    print(f"Installing Kafka into {prefix}")
    shutil.rmtree(prefix, ignore_errors=True)
    maven(prefix, POM, "copy-dependencies", "includeScope=runtime", "jars")
    java = maven(prefix, POM, "copy", f"artifact={REGISTRY}", "")
    archive = next(prefix.glob("*.tar.gz"))
    (prefix / "registry").mkdir()
    subprocess.run(["tar", "-xzf", archive, "-C", prefix / "registry"], check=True)
    archive.unlink()
    next(prefix.glob("registry/*-runner.jar")).rename(prefix / "registry" / "runner.jar")
    (prefix / "java").symlink_to(Path(java).resolve())
    finished.write_text(POM.read_text())


def artemis(prefix: Path) -> None:
    """The broker's libraries, and a link to the Java that runs them."""
    finished = prefix / ".finished"
    if finished.exists() and finished.read_text() == ARTEMIS and (prefix / "java").exists():
        return
    print(f"Installing Artemis into {prefix}")
    shutil.rmtree(prefix, ignore_errors=True)
    java = maven(prefix, POM, "copy", f"artifact={ARTEMIS}", "")
    archive = next(prefix.glob("*.tar.gz"))
    subprocess.run(["tar", "-xzf", archive, "-C", prefix, "--strip-components=1", "--exclude=*.war"], check=True)
    archive.unlink()
    (prefix / "java").symlink_to(Path(java).resolve())
    finished.write_text(ARTEMIS)


def python_environment(prefix: Path) -> None:
    """For one list of packages in a folder of tests/servers."""
    kind, name = prefix.name.split("-")
    wanted = POM.parent / f"{kind}s" / f"{name}.txt"
    finished = prefix / ".finished"
    if finished.exists() and finished.read_text() == wanted.read_text():
        return
    print(f"Installing {wanted.name} into {prefix}")
    subprocess.run([sys.executable, "-m", "venv", "--clear", "--without-pip", prefix], check=True)
    pip = [sys.executable, "-m", "pip", "--python", str(prefix / "bin/python"), "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", "-r", wanted], check=True)
    finished.write_text(wanted.read_text())


def npm_server(prefix: Path) -> None:
    finished = prefix / ".finished"
    if not finished.exists():
        print(f"Installing {prefix.name} into {prefix}")
        prefix.mkdir(exist_ok=True)
        package = f"{prefix.name}@{NPM_VERSIONS[prefix.name]}"
        npm(prefix.parent, prefix, "install", "--ignore-scripts", "--prefix", ".", package)
        finished.touch()


def console(prefix: Path) -> None:
    """What lints and drives the console, and a link to the Node.js that runs it."""
    finished, wanted = prefix / ".finished", (CONSOLE_TESTS / "package-lock.json").read_text()
    programs = prefix / "node_modules/.bin"
    if not (finished.exists() and finished.read_text() == wanted and (programs / "node").exists()):
        print(f"Installing the console's tools into {prefix}")
        prefix.mkdir(exist_ok=True)
        for name in ["package.json", "package-lock.json"]:
            shutil.copy(CONSOLE_TESTS / name, prefix)
        npm(prefix.parent, prefix, "ci", "--include=dev", "--ignore-scripts", "--no-audit")
        (programs / "node").symlink_to(node(prefix.parent).absolute())
        finished.write_text(wanted)
    # A module's imports are looked for only in the folders above it.
    link = CONSOLE_TESTS / "node_modules"
    link.unlink(missing_ok=True)
    link.symlink_to(programs.parent.absolute())


def spark(prefix: Path) -> None:
    """Spark with Delta Lake, on which the double of Databricks can run its SQL."""
    finished, wanted = prefix / ".finished", " ".join([PYSPARK, *DELTA_JARS])
    if finished.exists() and finished.read_text() == wanted:
        return
    print(f"Installing Spark into {prefix}")
    shutil.rmtree(prefix, ignore_errors=True)
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", prefix, PYSPARK], check=True)
    for jar in DELTA_JARS:
        java = maven(prefix, POM, "copy", f"artifact={jar}", "pyspark/jars")
    (prefix / "java").symlink_to(Path(java).resolve().parents[1])
    finished.write_text(wanted)


def main() -> None:
    tools = Path(sys.argv[1])
    for server in sys.argv[2:] or ["postgres-18"]:
        match server.split("-"):
            case ["postgres", version]:
                conda_environment(tools / server, f"postgresql {version}.*")
            case ["mysql", version]:
                conda_environment(tools / server, f"mysql-server {version}.*", f"mysql-client {version}.*")
            case ["mariadb"]:
                apt_packages.mariadb(tools / server)
            case ["samba" | "vsftpd"]:
                apt_packages.with_dependencies(tools / server, server)
            case ["chromium"]:
                if "LOGWAKE_CHROMIUM" not in os.environ:
                    apt_packages.chromium(tools / server)
            case ["console"]:
                console(tools / server)
            case _ if server in GO_PROGRAMS:
                go_program(tools / server)
            case ["kafka"]:
                kafka(tools / server)
            case [name] if name in CONDA_SERVERS:
                conda_environment(tools / server, CONDA_SERVERS[name])
            case ["artemis"]:
                artemis(tools / server)
            case ["azurite" | "kinesalite"]:
                npm_server(tools / server)
            case ["warehouse" | "queue" | "destination", _]:
                python_environment(tools / server)
            case ["spark"]:
                spark(tools / server)
            case ["peers"]:
                peers(tools / server)
            case _:
                sys.exit(f"Can't install {server}")
    duckdb_library(tools)


if __name__ == "__main__":
    main()
