"""Pipelines that keep up: the time from a commit until a Postgres target shows it, and what it costs to wait."""

import os
import statistics
import subprocess
import sys
import time
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import bench_mysql
from bench_postgres import ORDERS, SETTINGS
from contest import cpu_seconds, logwake, running
from equality import digest
from java_servers import kafka
from servers import PROGRAMS, Database, mysql, postgres

ROUTES = ["subscription", "direct", "through Kafka"]
FILLED, TRANSACTIONS_PER_SECOND, SECONDS = 200_000, 500, 20
# A broker that has only just started interprets its code.
WARM_UP_SECONDS = 10
IDLE_SECONDS = 60
# Five inserts, four updates and a delete.
TRANSACTION = f"""
CREATE SEQUENCE ticks MINVALUE 0;
CREATE PROCEDURE tick() LANGUAGE plpgsql AS $$ DECLARE t bigint := nextval('ticks') * 5; BEGIN
  CALL add_orders({FILLED} + t + 1, {FILLED} + t + 5);
  UPDATE orders SET total = total + 1
    WHERE id = ANY (ARRAY(SELECT 1 + k * 104729 % {FILLED} FROM generate_series(t, t + 3) k));
  DELETE FROM orders WHERE id = 1 + (t + 4) * 104729 % {FILLED};
END $$"""
# A subscription gives its commits the source's times, so a reader notes when it first sees each.
WATCH = """DO $$ DECLARE newest bigint := 0; found bigint; BEGIN
  WHILE newest < {last} LOOP
    SELECT max(id) INTO found FROM orders;
    IF found > newest THEN newest := found; RAISE INFO '% %', found, extract(epoch FROM clock_timestamp()); END IF;
    COMMIT; PERFORM pg_sleep(0.001);
  END LOOP; END $$"""


@contextmanager
def replicating(route: str, source: Database, target: Database) -> Iterator[None]:
    with ExitStack() as stack:
        if route == "subscription":
            source.run("CREATE PUBLICATION peer FOR TABLE orders")
            subscribe = f"CREATE SUBSCRIPTION peer CONNECTION '{source.url}' PUBLICATION peer "
            subscribe += "WITH (binary, synchronous_commit = on)"
            target.run(ORDERS.read_text(), "SET client_min_messages = warning", subscribe)
            while target.run("SELECT srsubstate FROM pg_subscription_rel") != "r":
                time.sleep(0.2)
        else:
            legs = [[source.url, target.url]]
            if route != "direct":
                topics = f"kafka://{stack.enter_context(kafka())}/own"
                legs = [[source.url, topics, "--set=target.schemas=false"], [f"{topics}.*", target.url]]
            for leg in legs:
                logwake(*leg)
                stack.enter_context(running(*leg))
        yield


def latencies(route: str) -> tuple[list[float], float]:
    """In milliseconds, for each transaction. Also gives the changes a second."""
    count = TRANSACTIONS_PER_SECOND * (WARM_UP_SECONDS + SECONDS)
    with (
        postgres(*SETTINGS, "track_commit_timestamp=on") as one,
        postgres(*SETTINGS) as other,
        TemporaryDirectory() as folder,
    ):
        source, target, seen = one.create("shop"), other.create("copy"), Path(folder, "seen")
        source.run(ORDERS.read_text(), f"CALL fill({FILLED})", TRANSACTION, "VACUUM ANALYZE")
        with replicating(route, source, target), seen.open("w") as notes:
            for database in (source, target):
                database.run("VACUUM ANALYZE", "CHECKPOINT")
            os.sync()
            reader = subprocess.Popen(target.psql("-c", WATCH.format(last=FILLED + count * 5)), stderr=notes)
            load = [str(PROGRAMS / "pgbench"), "-n", "-f-", f"-R{TRANSACTIONS_PER_SECOND}", f"-t{count}", source.url]
            subprocess.run(load, input=b"CALL tick()", check=True, capture_output=True)
            reader.wait(timeout=300)
        if digest(source, "orders") != digest(target, "orders"):
            sys.exit(f"The copy that was made {route} differs")
        ids, times = zip(*(map(float, line.split()[1:]) for line in seen.read_text().splitlines()), strict=True)
        first = FILLED + TRANSACTIONS_PER_SECOND * WARM_UP_SECONDS * 5
        query = "SELECT id, extract(epoch FROM pg_xact_commit_timestamp(xmin)) FROM orders "
        query += f"WHERE id > {first} AND id % 5 = 0"
        commits = [
            [float(cell) for cell in line.split("|")] for line in source.run(f"{query} ORDER BY id").splitlines()
        ]
    rate = len(commits) * 10 / (commits[-1][1] - commits[0][1])
    return [(times[bisect_left(ids, number)] - committed) * 1000 for number, committed in commits], rate


def latency(rounds: int) -> None:
    print("| route | changes/s | median ms | p99 ms | range of p99 |\n|---|--:|--:|--:|--:|")
    results = [{route: latencies(route) for route in ROUTES[turn % 3 :] + ROUTES[: turn % 3]} for turn in range(rounds)]
    for route in ROUTES:
        cuts = [statistics.quantiles(result[route][0], n=100) for result in results]
        middles, tails = [cut[49] for cut in cuts], [cut[98] for cut in cuts]
        figures = map(statistics.median, ([result[route][1] for result in results], middles, tails))
        print(f"| {route} | {' | '.join(f'{figure:.0f}' for figure in figures)} | {min(tails):.0f}-{max(tails):.0f} |")


def idle(_rounds: int) -> None:
    with (
        postgres(*SETTINGS) as server,
        mysql(*bench_mysql.SETTINGS, *bench_mysql.SOURCE_SETTINGS) as other,
        kafka() as broker,
        TemporaryDirectory() as folder,
        ExitStack() as stack,
    ):
        source, shop = server.create("shop"), other.create("shop")
        source.run(ORDERS.read_text(), "CALL fill(1000)")
        shop.run(f"{bench_mysql.ORDERS.read_text()} CALL fill(1000)")
        routes = {
            "Postgres to Postgres": (source.url, server.create("copy").url),
            "Postgres to DuckDB": (source.url, f"duckdb:{folder}/copy.duckdb"),
            "MySQL to Postgres": (shop.url, server.create("second").url),
            "Postgres to Kafka": (source.url, f"kafka://{broker}/own"),
            "Kafka to Postgres": (f"kafka://{broker}/own.*", server.create("third").url),
        }
        processes = {route: stack.enter_context(running(*ends)) for route, ends in routes.items()}
        time.sleep(WARM_UP_SECONDS)
        before = {route: cpu_seconds(process) for route, process in processes.items()}
        time.sleep(IDLE_SECONDS)
        print("| idle pipeline | % of a core |\n|---|--:|")
        for route, process in processes.items():
            print(f"| {route} | {(cpu_seconds(process) - before[route]) / IDLE_SECONDS * 100:.2f} |")


MEASURES = {"latency": latency, "idle": idle}
