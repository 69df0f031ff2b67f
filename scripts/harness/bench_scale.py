"""The churn from Postgres where something else is large, beside a subscription. It takes a fifth of the rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench_postgres import ORDERS, SETTINGS, Bench
from contest import Results, logwake
from delay import delayed
from servers import Database, postgres

TARGETS = ["postgres", "duckdb"]
TABLES, COLUMNS, LARGE_VALUES, ROUND_TRIP_SECONDS = 1000, 500, 60, 0.02
LAST = "CREATE TABLE last (id int PRIMARY KEY)"


def contest(bench: Bench, name: str, tables: list[str], changes: int, churn: str, tuning: str = "") -> Results:
    """`tuning` is what the peer's tables got from pg_dump, and logwake's lack."""
    tables = [*tables, "last"]
    bench.source.run(LAST, "VACUUM ANALYZE")
    bench.compare(tables, partial(bench.copy_pipe, tables))
    if tuning and "postgres" in bench.urls:
        bench.databases["postgres"].run(tuning)
    for database in bench.databases.values():
        database.run("VACUUM ANALYZE")
    starts = {target: logwake(bench.source_url, url, *bench.flags).seconds for target, url in bench.urls.items()}
    bench.subscribe(tables)
    bench.source.run("SET synchronous_commit = off", churn, "INSERT INTO last VALUES (1)")
    runs = bench.compare(tables, partial(bench.subscription, "SELECT FROM last"))
    return {(name, changes): {target: replace(run, start_seconds=starts.get(target)) for target, run in runs.items()}}


def orders(bench: Bench, changes: int, name: str = "churn", times: int = 1) -> Results:
    bench.source.run(ORDERS.read_text(), f"CALL fill({changes * times})")
    return contest(bench, name, ["orders"], changes, f"CALL churn({changes * times}, {changes // 100})")


def tables(bench: Bench, changes: int) -> Results:
    """Each transaction of the churn goes to the next table."""
    each, names = changes // TABLES, [f"orders{number}" for number in range(TABLES)]
    bench.source.run(ORDERS.read_text(), f"CALL fill({each * 2})", "ALTER TABLE orders RENAME TO model")
    bench.source.run(
        f"""DO $$ BEGIN FOR t IN 0 .. {TABLES - 1} LOOP
          EXECUTE format('CREATE TABLE orders%s (LIKE model INCLUDING ALL)', t);
          EXECUTE format('INSERT INTO orders%s SELECT * FROM model WHERE id <= {each}', t);
          COMMIT;
        END LOOP; END $$""",
        "CREATE SCHEMA aside; ALTER TABLE model SET SCHEMA aside",
    )
    bench.flags = ["--tables=public.*"]
    churn = f"""DO $$ DECLARE n int; BEGIN FOR t IN 0 .. {changes // 100 - 1} LOOP
      n := t / {TABLES} * 50;
      EXECUTE format($e$INSERT INTO orders%1$s SELECT * FROM aside.model WHERE id - {each} - %2$s BETWEEN 1 AND 50;
        UPDATE orders%1$s SET status = 'paid', total = total + 1 WHERE id - %2$s BETWEEN 1 AND 40;
        DELETE FROM orders%1$s WHERE id - %2$s BETWEEN 41 AND 50$e$, t % {TABLES}, n);
      COMMIT;
    END LOOP; END $$"""
    return contest(bench, f"{TABLES} tables", names, changes, churn)


def columns(bench: Bench, changes: int) -> Results:
    """With about as many cells as the churn of 12 columns has, five times over."""
    changes, added = changes // 8, range(COLUMNS - 12)
    widen = ", ".join(f"ADD c{number} int DEFAULT (random() * 1000)::int" for number in added)
    bench.source.run(ORDERS.read_text(), f"ALTER TABLE orders {widen}", f"CALL fill({changes})")
    return contest(bench, f"{COLUMNS} columns", ["orders"], changes, f"CALL churn({changes}, {changes // 100})")


def values(bench: Bench, _changes: int) -> Results:
    uncompressed = "ALTER TABLE files ALTER body SET STORAGE EXTERNAL"
    bench.source.run("CREATE TABLE files (id int PRIMARY KEY, body text)", uncompressed)
    churn = f"""DO $$
    DECLARE bulk text := (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 312500) i);
    BEGIN
      FOR t IN 1 .. {LARGE_VALUES} LOOP
        INSERT INTO files VALUES (t % 40, t || bulk) ON CONFLICT (id) DO UPDATE SET body = excluded.body; COMMIT;
      END LOOP; END $$"""
    return contest(bench, "10 MB values", ["files"], LARGE_VALUES, churn, uncompressed)


def delay(bench: Bench, changes: int) -> Results:
    """logwake is that far from both ends, and the subscription from its source."""
    target = bench.databases["postgres"]
    with delayed(bench.source.port, ROUND_TRIP_SECONDS) as one, delayed(target.port, ROUND_TRIP_SECONDS) as other:
        bench.source_url = Database(one, bench.source.name).url
        if "postgres" in bench.urls:
            bench.urls["postgres"] = Database(other, target.name).url
        return orders(bench, changes, "20 ms away")


WORKLOADS: dict[str, Callable[[Bench, int], Results]] = {
    "plain": orders,
    "tenfold": partial(orders, name="a table ten times as large", times=10),
    "tables": tables,
    "columns": columns,
    "values": values,
    "delay": delay,
}


def play(workload: str, rows: int, targets: list[str], folder: Path, turn: int) -> Results:
    with postgres(*SETTINGS) as source, postgres(*SETTINGS) as target:
        return WORKLOADS[workload](Bench((source, target), folder, targets, turn), rows // 5)
