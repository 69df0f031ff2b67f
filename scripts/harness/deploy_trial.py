"""Has an installed logwake copy a throwaway Postgres into DuckDB, and compares both sides.

It runs through a link, in an empty folder, with no variable but PATH and HOME. Usage: deploy_trial.py TARBALL|BINARY
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from equality import digest, file_digest
from servers import ROOT, postgres

TABLES = ["customers", "products", "orders"]


def installed(given: Path, folder: Path) -> Path:
    if given.name.endswith(".tar.gz"):
        subprocess.run(["sha256sum", "--check", f"{given.name}.sha256"], cwd=given.parent, check=True)
        subprocess.run(["tar", "-xzf", given, "-C", folder, "--strip-components=1"], check=True)
        return folder / "bin/logwake"
    if given.with_name("libduckdb.so").exists():
        return given
    print(f"{given} has no libduckdb.so beside it, so a copy that has one is tried", flush=True)
    shutil.copyfile(Path(os.environ["LOGWAKE_TOOLS"], "libduckdb"), folder / "libduckdb.so")
    return Path(shutil.copy(given, folder))


def replicate(binary: Path, home: Path) -> None:
    (home / "logwake").symlink_to(binary)
    with postgres("fsync=off") as server:
        shop = server.create("shop")
        shop.run((ROOT / "examples/shop/schema.sql").read_text())

        def logwake(*arguments: str) -> None:
            command = ["logwake", *arguments, shop.url, "duckdb:shop.duckdb"]
            print(f"\n$ {' '.join(command)}", flush=True)
            subprocess.run(command, cwd=home, env={"PATH": str(home), "HOME": str(home)}, check=True)

        logwake("run", "--once")
        shop.run(
            "INSERT INTO products VALUES (0, 'Gift card', 25)",
            "UPDATE customers SET spent = id WHERE id % 7 = 0",
            "DELETE FROM orders WHERE id % 11 = 0",
        )
        logwake("run", "--once")
        logwake("verify")
        if digest(shop, *TABLES) != file_digest(shop, f"duckdb:{home}/shop.duckdb", *TABLES):
            sys.exit("The copy differs from the source.")


def main() -> None:
    given = Path(sys.argv[1]).resolve()
    if not given.is_file():
        sys.exit(f"{given} is no file. Give the tarball that scripts/package printed, or a logwake binary.")
    try:
        with tempfile.TemporaryDirectory() as prefix, tempfile.TemporaryDirectory() as home:
            replicate(installed(given, Path(prefix)), Path(home))
    except (subprocess.CalledProcessError, OSError) as error:
        sys.exit(f"{given} failed: {error}")
    print(f"\n{given} works: its copy equals the source.")


if __name__ == "__main__":
    main()
