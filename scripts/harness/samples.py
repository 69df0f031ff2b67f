"""Records what real servers log. `seeds` fills the fuzzers' corpus from the test cases, and `orders` rewrites the
samples of benches/codecs.rs."""

import struct
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from servers import ROOT, Database, MySqlDatabase, mysql, postgres

MYSQL_SETTINGS = ["binlog-checksum=NONE", "binlog-row-metadata=FULL"]
# A message's frame, as the replication connection has it, with no positions and no time.
XLOG_DATA = b"w" + bytes(24)
MAGIC_BYTES = 4
RELATION, TABLE_MAP = ord("R"), 19
MOST_SEEDS, LONGEST_SEED = 12, 8192


def pgoutput(database: Database, script: str, form: str) -> list[bytes]:
    database.run("CREATE PUBLICATION p FOR ALL TABLES", "SELECT pg_create_logical_replication_slot('s', 'pgoutput')")
    # A case may have statements that fail on purpose, or under a publication.
    subprocess.run(database.psql("-v", "ON_ERROR_STOP=0"), input=script.encode(), capture_output=True, check=False)
    options = f"'proto_version', '1', 'publication_names', 'p', 'binary', '{form == 'binary'}'"
    lines = database.run(
        f"SELECT encode(data, 'hex') FROM pg_logical_slot_get_binary_changes('s', NULL, NULL, {options})"
    )
    database.run("SELECT pg_drop_replication_slot('s')")
    bodies = [XLOG_DATA + bytes.fromhex(line) for line in lines.split()]
    return [b"d" + struct.pack(">I", len(body) + 4) + body for body in bodies]


def binlog(database: MySqlDatabase, script: str) -> list[bytes]:
    database.run("RESET BINARY LOGS AND GTIDS")
    subprocess.run([*database.client(), "--force"], input=script.encode(), capture_output=True, check=False)
    log = Path(database.run("SELECT @@log_bin_basename") + ".000001").read_bytes()
    events, start = [], MAGIC_BYTES
    while start < len(log):
        (length,) = struct.unpack_from("<I", log, start + 9)
        events.append(log[start : start + length])
        start += length
    return events


def write_seeds(path: Path, messages: list[bytes], describes_table: Callable[[bytes], bool]) -> None:
    """One for each description of a table, with some of what follows it."""
    for start in [index for index, message in enumerate(messages) if describes_table(message)][:MOST_SEEDS]:
        path.with_name(f"{path.name}-{start}").write_bytes(b"".join(messages[start : start + 6])[:LONGEST_SEED])


def seeds(servers: tuple[Database, MySqlDatabase]) -> None:
    corpus = ROOT / "fuzz" / "corpus"
    for target in ("pgoutput", "binlog", "envelope"):
        (corpus / target).mkdir(parents=True, exist_ok=True)
    for case in (ROOT / "tests" / "cases" / "postgres").iterdir():
        for form in ("binary", "text"):
            recorded = pgoutput(servers[0].create("seed"), case.read_text(), form)
            write_seeds(corpus / "pgoutput" / f"seed-{case.stem}-{form}", recorded, lambda frame: frame[30] == RELATION)
    for number, case in enumerate((ROOT / "tests" / "cases" / "mysql").iterdir()):
        recorded = binlog(servers[1].create(f"seed{number}"), case.read_text())
        write_seeds(corpus / "binlog" / f"seed-{case.stem}", recorded, lambda event: event[4] == TABLE_MAP)


def orders(servers: tuple[Database, MySqlDatabase]) -> None:
    benches, churn = ROOT / "benches", "CALL churn(1000, 2);"
    first, second = servers[0].create("shop"), servers[1].create("shop")
    first.run((benches / "workloads" / "orders.postgres.sql").read_text(), "CALL fill(1000)")
    second.run((benches / "workloads" / "orders.mysql.sql").read_text() + "CALL fill(1000);")
    (benches / "samples" / "orders.pgoutput").write_bytes(b"".join(pgoutput(first, churn, "binary")))
    (benches / "samples" / "orders.binlog").write_bytes(b"".join(binlog(second, churn)))


if __name__ == "__main__":
    with postgres() as one, mysql(*MYSQL_SETTINGS) as other:
        {"seeds": seeds, "orders": orders}[sys.argv[1]]((one, other))
