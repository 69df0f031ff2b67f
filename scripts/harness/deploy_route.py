"""Runs the Compose file's pipelines and Prometheus on throwaway servers, with only addresses and logins replaced.

It also checks that each series which the alerts or the dashboard name is served. Usage: deploy_route.py BINARY
"""

import json
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from clickhouse import clickhouse
from deploy_checks import ALERTS, DOCKER, dashboard_queries, debian
from java_servers import kafka
from servers import PROGRAMS, ROOT, free_port, postgres

PATIENCE_SECONDS = 180
TOKEN = secrets.token_hex(16)
TOTALS = "SELECT concat(count(*), ' ', sum(id), ' ', count(CASE WHEN status = 'paid' THEN 1 END)) FROM orders"


def ask(url: str, body: bytes | None = None) -> str:
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(url, body, headers), timeout=30) as answer:
        return str(answer.read().decode())


def wait_until(what: str, holds: Callable[[], object]) -> None:
    print(f"== Waiting until {what}", flush=True)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError):
            if holds():
                return
        time.sleep(1)
    sys.exit(f"{PATIENCE_SECONDS} seconds were not enough")


def rewrite(file: Path, replacements: dict[str, str]) -> Path:
    text = file.read_text()
    for old, new in replacements.items():
        if old not in text:
            sys.exit(f"{file.name} no longer has {old}")
        text = text.replace(old, new)
    file.write_text(text)
    return file


@contextmanager
def running(*command: str | Path, variables: dict[str, str]) -> Iterator[None]:
    with subprocess.Popen(command, env=variables) as process:
        try:
            yield
        finally:
            process.terminate()


def watch(folder: Path, address: str) -> None:
    programs, own = debian() / "usr/bin", f"127.0.0.1:{free_port()}"
    page = ask(f"http://{address}/metrics")
    # promtool reads the format before OpenMetrics, in which a counter's description has its suffix too.
    older = re.sub(r"# HELP (\w+) (.*)\n# TYPE \1 counter", r"# HELP \1_total \2\n# TYPE \1_total counter", page)
    subprocess.run([programs / "promtool", "check", "metrics"], input=older, text=True, check=True)
    (folder / "token").write_text(TOKEN)
    shutil.copytree(ALERTS.parent, folder, dirs_exist_ok=True)
    moved = {"logwake:8470": address, "/run/secrets/logwake_token": str(folder / "token")}
    options = [f"--config.file={rewrite(folder / 'prometheus.yml', moved)}", f"--storage.tsdb.path={folder}/series"]

    def query(text: str) -> object:
        answer = ask(f"http://{own}/api/v1/query?{urllib.parse.urlencode({'query': text})}")
        return json.loads(answer)["data"]["result"]

    with running(programs / "prometheus", *options, f"--web.listen-address={own}", "--log.level=warn", variables={}):
        wait_until("each query of the dashboard has data", lambda: all(map(query, dashboard_queries())))
        if alerts := query("ALERTS"):
            sys.exit(f"A healthy route has alerts: {alerts}")
    named = set(re.findall(r"logwake_\w+", ALERTS.read_text() + (DOCKER / "grafana/dashboard.json").read_text()))
    if missing := named - set(re.findall(r"^\w+", page, re.MULTILINE)):
        sys.exit(f"/metrics lacks {', '.join(sorted(missing))}")


def main() -> None:
    binary, address = Path(sys.argv[1]).resolve(), f"127.0.0.1:{free_port()}"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shop = stack.enter_context(postgres("fsync=off")).create("shop")
        shop.run((ROOT / "examples/shop/schema.sql").read_text())
        warehouse = stack.enter_context(clickhouse(folder, ["clickhouse"]))
        assert warehouse
        login = urllib.parse.urlsplit(warehouse.url)
        moved = {
            "@postgres:5432": f"@127.0.0.1:{shop.port}",
            "kafka:9092": stack.enter_context(kafka()),
            "//loader:": f"//{login.username}:",
            "@clickhouse:8123/shop": f"@127.0.0.1:{login.port}{login.path}",
        }
        file = rewrite(Path(shutil.copy(DOCKER / "logwake.toml", folder)), moved)
        variables = {
            "HOME": str(folder),
            "LOGWAKE_LISTEN": address,
            "LOGWAKE_TOKEN": TOKEN,
            "POSTGRES_PASSWORD": secrets.token_hex(16),
            "CLICKHOUSE_PASSWORD": urllib.parse.unquote(login.password or ""),
        }
        stack.enter_context(running(binary, "serve", "--config", file, variables=variables))

        def is_equal() -> bool:
            return warehouse.run(f"{TOTALS} FINAL") == shop.run(TOTALS)

        wait_until("ClickHouse has the copy", is_equal)
        subprocess.run([binary, "health"], env=variables, check=True)
        load = [str(PROGRAMS / "pgbench"), "-n", "-t200", f"-f{ROOT / 'examples/shop/load.sql'}", shop.url]
        subprocess.run(load, check=True, stdout=subprocess.DEVNULL)
        wait_until("ClickHouse has the changes", is_equal)
        ask(f"http://{address}/api/pipelines/apply/verify", b"{}")
        equal = 'logwake_verification_equal{pipeline="apply"} 1'
        wait_until("a verification finds both ends equal", lambda: equal in ask(f"http://{address}/metrics"))
        watch(folder, address)
    print("The route works, and every series is served")


if __name__ == "__main__":
    main()
