"""Writes tables of a DuckDB or SQLite file as CSV, in which NULL is empty and empty text is quoted.

Usage: export.py URL FOLDER TABLE...
"""

import sqlite3
import sys

import duckdb


def field(value: object) -> str:
    return "" if value is None else '"' + str(value).replace('"', '""') + '"'


def main() -> None:
    url, folder, *tables = sys.argv[1:]
    scheme, path = url.split(":", 1)
    if scheme == "duckdb":
        database = duckdb.connect(path, read_only=True)
        for table in tables:
            database.table(f"public.{table}").write_csv(f"{folder}/{table}", header=False)
        return
    for table in tables:
        with open(f"{folder}/{table}", "w", encoding="utf-8", newline="") as out:
            rows = sqlite3.connect(path).execute(f"SELECT * FROM {table}")
            out.writelines(",".join(map(field, row)) + "\n" for row in rows)


if __name__ == "__main__":
    main()
