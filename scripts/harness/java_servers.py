"""A throwaway Kafka broker, schema registry and Kafka Connect worker on loopback."""

import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from servers import free_port

KAFKA = Path(os.environ["LOGWAKE_TOOLS"], "kafka")
JAVA = [str(KAFKA / "java"), "-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", "-cp", f"{KAFKA}/jars/*:{KAFKA}/../peers/jars/*"]
JAVA += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Duser.timezone=UTC"]


@contextmanager
def java(main: list[str], port: int, settings: dict[str, object], first: tuple[str, ...] = ()) -> Iterator[int]:
    """Gives its process id. Runs in a folder of its own, after `first`, with its settings in `properties` there."""
    with tempfile.TemporaryDirectory(prefix="logwake-java.") as folder, Path(folder, "log").open("w") as log:
        Path(folder, "properties").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        if first:
            subprocess.run([*JAVA, *first], cwd=folder, stdout=log, stderr=log, check=True)
        server = subprocess.Popen(
            [*JAVA, *main, "properties"], cwd=folder, stdout=log, stderr=log, start_new_session=True
        )
        try:
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                if server.poll() is not None:
                    raise RuntimeError(f"{main} did not start:\n{Path(log.name).read_text()}")
                time.sleep(0.1)
            yield server.pid
        finally:
            server.kill()
            server.wait()


@contextmanager
def kafka() -> Iterator[str]:
    """Gives its address."""
    port, controller = free_port(), f"127.0.0.1:{free_port()}"
    settings: dict[str, object] = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://{controller}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@{controller}",
        "log.dirs": "data",
        "num.partitions": 3,
        "offsets.topic.replication.factor": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
    }
    with java(
        ["kafka.Kafka"], port, settings, ("kafka.tools.StorageTool", "format", "-c", "properties", "-t", "bench")
    ):
        yield f"127.0.0.1:{port}"


@contextmanager
def registry() -> Iterator[str]:
    """Gives the URL under which its APIs are."""
    port = free_port()
    options = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}", "-Dregistry.enable.sentry=false"]
    with java([*options, "-jar", str(KAFKA / "registry" / "runner.jar")], port, {}):
        yield f"http://127.0.0.1:{port}/apis"


@contextmanager
def connect(broker: str, settings: dict[str, object]) -> Iterator[tuple[str, int]]:
    """Gives the URL of its connectors, and its process id."""
    port = free_port()
    own = {"bootstrap.servers": broker, "listeners": f"http://127.0.0.1:{port}", "plugin.discovery": "service_load"}
    with java(
        ["org.apache.kafka.connect.cli.ConnectStandalone"],
        port,
        {**own, "offset.storage.file.filename": "offsets", **settings},
    ) as process:
        url = f"http://127.0.0.1:{port}/connectors"
        for _ in range(600):
            try:
                request("GET", url)
                break
            except OSError:
                time.sleep(0.1)
        yield url, process


def request(method: str, url: str, body: object = None) -> None:
    data = None if body is None else json.dumps(body).encode()
    asked = urllib.request.Request(url, data, {"Content-Type": "application/json"}, method=method)
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(asked, timeout=120).close()
