"""Throwaway Postgres and MySQL servers on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
LOGWAKE = str(Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), "release", "logwake").resolve())
PROGRAMS = Path(os.environ["LOGWAKE_TOOLS"], "postgres-18", "bin")
MYSQL_PROGRAMS = Path(os.environ["LOGWAKE_TOOLS"], "mysql-8.4", "bin")
NOBODY = 65534

# The user's own connection settings must not reach these servers.
for variable in [name for name in os.environ if name.startswith(("PG", "MYSQL"))]:
    del os.environ[variable]
# Ending by an exception stops the servers on the way out.
signal.signal(signal.SIGTERM, signal.default_int_handler)


@dataclass(frozen=True)
class Database:
    port: int
    name: str

    @property
    def url(self) -> str:
        return f"postgres://postgres@127.0.0.1:{self.port}/{self.name}"

    def psql(self, *arguments: str) -> list[str]:
        return [str(PROGRAMS / "psql"), "-XAtq", "-v", "ON_ERROR_STOP=1", self.url, *arguments]

    def run(self, *statements: str) -> str:
        """Each statement commits by itself. Gives what they print."""
        arguments = [part for statement in statements for part in ("-c", statement)]
        return subprocess.run(self.psql(*arguments), check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    def create(self, name: str) -> "Database":
        """Gives an empty database on the same server."""
        self.run("SET client_min_messages = warning", f"DROP DATABASE IF EXISTS {name}", f"CREATE DATABASE {name}")
        return Database(self.port, name)


@dataclass(frozen=True)
class MySqlDatabase:
    port: int
    name: str

    @property
    def url(self) -> str:
        """Without TLS, as a replica connects."""
        return f"mysql://root@127.0.0.1:{self.port}/{self.name}?ssl-mode=DISABLED"

    def client(self) -> list[str]:
        return [str(MYSQL_PROGRAMS / "mysql"), "--no-defaults", "-Nsuroot", "-h127.0.0.1", f"-P{self.port}", self.name]

    def run(self, script: str) -> str:
        return subprocess.run(self.client(), input=script, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    def create(self, name: str) -> "MySqlDatabase":
        self.run(f"CREATE DATABASE {name}")
        return MySqlDatabase(self.port, name)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def mysql(*settings: str) -> Iterator[MySqlDatabase]:
    with tempfile.TemporaryDirectory(prefix="logwake-mysql.", dir="/tmp") as folder:
        database, log = MySqlDatabase(free_port(), "mysql"), Path(folder, "log")
        program = [str(MYSQL_PROGRAMS / "mysqld"), "--no-defaults", f"--datadir={folder}/data", f"--log-error={log}"]
        program += ["--user=root"] if os.geteuid() == 0 else []
        subprocess.run([*program, "--initialize-insecure"], check=True)
        listen = ["bind-address=127.0.0.1", f"port={database.port}", f"socket={folder}/socket", "mysqlx=0"]
        options = [f"--{setting}" for setting in (*listen, *settings)]
        server = subprocess.Popen([*program, *options], start_new_session=True)
        try:
            while subprocess.run(database.client(), input=b"", capture_output=True, check=False).returncode != 0:
                if server.poll() is not None:
                    raise RuntimeError(f"MySQL did not start:\n{log.read_text()}")
                time.sleep(0.1)
            yield database
        finally:
            server.kill()
            server.wait()


@contextmanager
def postgres(*settings: str) -> Iterator[Database]:
    folder = tempfile.mkdtemp(prefix="logwake-postgres.", dir="/tmp")
    # A session of its own keeps Ctrl-C from stopping the server before its clients.
    launch: dict[str, Any] = {"cwd": folder, "stdout": subprocess.DEVNULL, "start_new_session": True}
    if os.geteuid() == 0:
        os.chown(folder, NOBODY, NOBODY)
        launch |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
    database = Database(free_port(), "postgres")
    options = [
        f"--{setting}" for setting in ("wal_level=logical", "max_slot_wal_keep_size=20GB", "timezone=UTC", *settings)
    ]
    log = Path(folder, "log")
    try:
        initdb = ["-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "-N", "data"]
        subprocess.run([PROGRAMS / "initdb", *initdb], check=True, **launch)
        listen = ["-D", "data", "-h", "127.0.0.1", "-p", str(database.port), "-k", folder]
        with log.open("w") as errors:
            server = subprocess.Popen([PROGRAMS / "postgres", *listen, *options], stderr=errors, **launch)
        try:
            while subprocess.run([PROGRAMS / "pg_isready", "-q", "-d", database.url], check=False).returncode != 0:
                if server.poll() is not None:
                    raise RuntimeError(f"Postgres did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield database
        finally:
            server.send_signal(signal.SIGQUIT)
            server.wait()
    finally:
        shutil.rmtree(folder)
