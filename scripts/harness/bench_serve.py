"""What `logwake serve` takes for many pipelines that have nothing to do."""

import json
import os
import subprocess
import time
import urllib.request
from pathlib import Path
from tempfile import TemporaryDirectory

from bench_postgres import ORDERS
from contest import cpu_seconds
from servers import LOGWAKE, free_port, postgres

PIPELINES = 50
TARGETS = ["postgres", "sqlite", "duckdb"]
SCRAPE_SECONDS, SCRAPES = 15, 4
START_SECONDS, SETTLE_SECONDS = 300, 20


def idle(_rounds: int) -> None:
    print(f"| {PIPELINES} idle pipelines, Postgres to | % of a core | MB | peak MB |\n|---|--:|--:|--:|")
    for kind in TARGETS:
        # Each copy begins with a slot and a WAL sender to spare.
        room = [f"{setting}={PIPELINES * 3}" for setting in ("max_wal_senders", "max_replication_slots")]
        with (
            postgres(*room, f"max_connections={PIPELINES * 16}", "fsync=off") as server,
            TemporaryDirectory() as folder,
        ):
            source, config = server.create("shop"), Path(folder, "logwake.toml")
            source.run(ORDERS.read_text(), "CALL fill(1000)")
            with config.open("w") as file:
                for name in (f"p{number}" for number in range(PIPELINES)):
                    target = server.create(name).url if kind == "postgres" else f"{kind}:{name}.{kind}"
                    print(f"[pipelines.{name}]\nsource.url = '{source.url}'\ntarget.url = '{target}'", file=file)
            print(f"| {kind} | {measure(config)} |", flush=True)


def measure(config: Path) -> str:
    address, opener = f"127.0.0.1:{free_port()}", urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(path: str) -> bytes:
        with opener.open(f"http://{address}{path}", timeout=30) as answer:
            return bytes(answer.read())

    def streaming() -> int:
        return sum(pipeline["activity"] == "streaming" for pipeline in json.loads(get("/api/pipelines")))

    command = [LOGWAKE, "serve", f"--config={config}", f"--listen={address}"]
    with subprocess.Popen(command, env=os.environ | {"LOGWAKE_LOG": "error"}) as process:
        try:
            for _ in range(START_SECONDS // 3):
                time.sleep(3)
                if streaming() == PIPELINES:
                    break
            time.sleep(SETTLE_SECONDS)
            before = cpu_seconds(process.pid)
            for _ in range(SCRAPES):
                time.sleep(SCRAPE_SECONDS)
                get("/metrics")
            share = (cpu_seconds(process.pid) - before) / (SCRAPES * SCRAPE_SECONDS)
            if streaming() != PIPELINES:
                raise RuntimeError("not every pipeline is streaming")
            status = dict(line.split(":") for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
            now, peak = (int(status[field].split()[0]) * 1024 / 1e6 for field in ("VmRSS", "VmHWM"))
            return f"{share * 100:.1f} | {now:.0f} | {peak:.0f}"
        finally:
            process.terminate()
