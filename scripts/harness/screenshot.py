"""Retakes docs/console.png from pipelines under load, in about four minutes. Usage: launch screenshot"""

import math
import os
import subprocess
import tempfile
from pathlib import Path

from servers import LOGWAKE, PROGRAMS, ROOT, Database, free_port, postgres

SHOP = ROOT / "examples" / "shop"
STEPS = 22
STEP_SECONDS = 10


def configuration(shop: Database) -> str:
    return f"""
        [serve]
        token = "{os.urandom(16).hex()}"

        [pipelines.analytics]
        source = {{ url = "{shop.url}", snapshot_rows_per_second = 1500 }}
        target = {{ url = "duckdb:analytics.duckdb" }}
        max_retained_log = "1GB"

        [pipelines.replica]
        source = {{ url = "{shop.url}" }}
        target = {{ url = "{shop.create("replica").url}" }}

        [pipelines.catalog]
        source = {{ url = "{shop.url}" }}
        target = {{ url = "sqlite:catalog.db" }}
        tables = ["public.products"]
        schedule = "1h"
    """


def trade(shop: Database, file: Path) -> None:
    """Orders ebb and flow. On the way a column is added, and a table is copied again."""
    for step in range(STEPS):
        if step == STEPS // 2:
            shop.run("ALTER TABLE customers ADD COLUMN tier text", "ANALYZE")
        if step == STEPS - 3:
            subprocess.run([LOGWAKE, "resync", "--config", file, "analytics", "--tables", "public.orders"], check=True)
        rate = round(200 + 100 * math.sin(step / 2))
        load = ["-n", f"-R{rate}", f"-T{STEP_SECONDS}", f"-f{SHOP / 'load.sql'}", shop.url]
        subprocess.run([PROGRAMS / "pgbench", *load], check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    subprocess.run([ROOT / "scripts/setup", "chromium", "console"], check=True, stdout=subprocess.DEVNULL)
    node = Path(os.environ["LOGWAKE_TOOLS"], "console/node_modules/.bin/node")
    with postgres("fsync=off") as server, tempfile.TemporaryDirectory() as folder:
        shop, file, address = server.create("shop"), Path(folder, "logwake.toml"), f"127.0.0.1:{free_port()}"
        shop.run((SHOP / "schema.sql").read_text(), "ANALYZE")
        file.write_text(configuration(shop))
        with subprocess.Popen([LOGWAKE, "serve", "--config", file, "--listen", address], cwd=folder) as logwake:
            try:
                trade(shop, file)
                given = {"CONSOLE": f"http://{address}", "PICTURE": str(ROOT / "docs/console.png")}
                subprocess.run([node, ROOT / "tests/console/screenshot.js"], env=os.environ | given, check=True)
            finally:
                logwake.terminate()


if __name__ == "__main__":
    main()
