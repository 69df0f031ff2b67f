"""Packs the release build in the layout of /usr/local, so that unpacking it there installs it."""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from install import DUCKDB_VERSION, npm
from servers import LOGWAKE, ROOT

TOOLS = Path(os.environ["LOGWAKE_TOOLS"])
DOCUMENTS = Path("share/doc/logwake")
PRINTED = {
    "share/man/man1/logwake.1": ["man"],
    "share/bash-completion/completions/logwake": ["completions", "bash"],
    "share/zsh/site-functions/_logwake": ["completions", "zsh"],
    "share/fish/vendor_completions.d/logwake.fish": ["completions", "fish"],
}


def printed(*arguments: str) -> bytes:
    return subprocess.run([LOGWAKE, *arguments], check=True, stdout=subprocess.PIPE).stdout


def duckdb_licence() -> bytes:
    """From the release that the library is from. Every platform's package has the same one."""
    with tempfile.TemporaryDirectory() as scratch:
        npm(TOOLS, Path(scratch), "pack", f"@duckdb/node-bindings@{DUCKDB_VERSION}")
        command = ["tar", "-xzOf", str(next(Path(scratch).glob("*.tgz"))), "package/LICENSE"]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def lay_out(prefix: Path) -> None:
    def place(path: str | Path) -> Path:
        (prefix / path).parent.mkdir(parents=True, exist_ok=True)
        return prefix / path

    subprocess.run(["strip", "-o", place("bin/logwake"), LOGWAKE], check=True)
    shutil.copyfile(TOOLS / "libduckdb", place("bin/libduckdb.so"))
    shutil.copyfile(ROOT / "docker/logwake.service", place("lib/systemd/system/logwake.service"))
    for path, arguments in PRINTED.items():
        place(path).write_bytes(printed(*arguments))
    place(DOCUMENTS / "LICENSE.duckdb").write_bytes(duckdb_licence())
    shutil.copyfile(ROOT / "README.md", place(DOCUMENTS / "README.md"))
    shutil.copyfile(ROOT / "ARCHITECTURE.md", place(DOCUMENTS / "ARCHITECTURE.md"))
    for folder in ["docs", "schemas", "examples", "docker"]:
        # Trying an example or the Compose file leaves secrets and data there.
        left = shutil.ignore_patterns(".*", "*.duckdb*", "*.state", "*.db*", "*.sqlite*")
        shutil.copytree(ROOT / folder, place(DOCUMENTS / folder), ignore=left)


def for_anyone(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Root unpacks owners and modes as they are stored, so those can't be the builder's."""
    member.uid, member.gid, member.uname, member.gname = 0, 0, "root", "root"
    member.mode = 0o755 if member.isdir() or member.name.endswith("/bin/logwake") else 0o644
    return member


def main() -> None:
    if platform.system() != "Linux":
        sys.exit("The tarball is for Linux. Here, use: cargo install --locked --path .")
    name = f"logwake-{printed('--version').decode().split()[1]}-{platform.machine()}-linux"
    tarball = Path(LOGWAKE).parents[1] / "package" / f"{name}.tar.gz"
    tarball.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=tarball.parent) as scratch:
        prefix, packed = Path(scratch, name), Path(scratch, tarball.name)
        lay_out(prefix)
        with tarfile.open(packed, "w:gz", compresslevel=6) as archive:
            archive.add(prefix, name, filter=for_anyone)
        packed.replace(tarball)
    Path(f"{tarball}.sha256").write_text(f"{hashlib.sha256(tarball.read_bytes()).hexdigest()}  {tarball.name}\n")
    print(tarball)


if __name__ == "__main__":
    main()
