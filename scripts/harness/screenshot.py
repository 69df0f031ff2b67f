"""Retakes docs/console.png from pipelines under load, in about four minutes. Usage: launch screenshot"""

import math
import os
import subprocess
import tempfile
import time
from pathlib import Path

from servers import LOGWAKE, PROGRAMS, ROOT, Database, free_port, postgres

SHOP = ROOT / "examples" / "shop"
COPY_SECONDS = 15
STEPS = 20
STEP_SECONDS = 10


def configuration(shop: Database) -> str:
    return f"""
        [serve]
        token = "{os.urandom(16).hex()}"

        [pipelines.analytics]
        source = {{ url = "{shop.url}", snapshot_rows_per_second = 1000 }}
        target = {{ url = "{shop.create("warehouse").url}" }}
        max_retained_log = "1GiB"

        [pipelines.replica]
        source = {{ url = "{shop.url}" }}
        target = {{ url = "{shop.create("replica").url}" }}

        [pipelines.catalog]
        source = {{ url = "{shop.url}" }}
        target = {{ url = "sqlite:catalog.db" }}
        tables = ["public.products"]
        schedule = "1h"
    """


def trade(shop: Database, step: int) -> subprocess.Popen[bytes]:
    """Orders ebb and flow."""
    rate = round(200 + 100 * math.sin(step / 2))
    load = ["-n", f"-R{rate}", f"-T{STEP_SECONDS}", f"-f{SHOP / 'load.sql'}", shop.url]
    return subprocess.Popen([PROGRAMS / "pgbench", *load], stdout=subprocess.DEVNULL)


def main() -> None:
    subprocess.run([ROOT / "scripts/setup", "chromium", "console"], check=True, stdout=subprocess.DEVNULL)
    node = Path(os.environ["LOGWAKE_TOOLS"], "console/node_modules/.bin/node")
    with postgres("fsync=off") as server, tempfile.TemporaryDirectory() as folder:
        shop, file, address = server.create("shop"), Path(folder, "logwake.toml"), f"127.0.0.1:{free_port()}"
        shop.run((SHOP / "schema.sql").read_text())
        # A large or fast first copy would dwarf the stream in the chart.
        shop.run("DELETE FROM orders WHERE id > 2000")
        file.write_text(configuration(shop))
        with subprocess.Popen([LOGWAKE, "serve", "--config", file, "--listen", address], cwd=folder) as logwake:
            try:
                time.sleep(COPY_SECONDS)
                for step in range(STEPS):
                    if step == STEPS // 2:
                        shop.run("ALTER TABLE customers ADD COLUMN tier text")
                    trade(shop, step).wait()
                given = {"CONSOLE": f"http://{address}", "PICTURE": str(ROOT / "docs/console.png")}
                with trade(shop, STEPS):
                    subprocess.run([node, ROOT / "tests/console/screenshot.js"], env=os.environ | given, check=True)
            finally:
                logwake.terminate()


if __name__ == "__main__":
    main()
