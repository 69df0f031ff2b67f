"""Unpacks the system's packages, with package lists of its own. So it needs no root, and starts no service."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from html import escape
from pathlib import Path

# The server, and those of its libraries that a plain system lacks.
MARIADB_PACKAGES = "^(mariadb-server-core|liburing2|libnuma1|libaio1(t64)?)$"
FONTS = """<fontconfig>
  <dir prefix="relative">usr/share/fonts</dir>
  <cachedir>{cache}</cachedir>
  <alias><family>monospace</family><prefer><family>DejaVu Sans Mono</family></prefer></alias>
</fontconfig>
"""


def unpack(prefix: Path, download: Callable[[Callable[..., str]], object]) -> None:
    """Links `libraries` to the folder of the libraries that came along, if any did."""
    finished = prefix / ".finished"
    if finished.exists():
        return
    if shutil.which("apt-get") is None:
        sys.exit(f"The tests take {prefix.name} from apt: run them on Debian or Ubuntu")
    print(f"Installing {prefix.name} into {prefix}")
    shutil.rmtree(prefix, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        for folder in ["lists", "archives"]:
            Path(scratch, folder, "partial").mkdir(parents=True)
        options = [
            f"Dir::State::Lists={scratch}/lists",
            f"Dir::Cache={scratch}",
            "APT::Sandbox::User=root",
            "Debug::NoLocking=true",
        ]

        def apt(program: str, *arguments: str) -> str:
            command = [program, *(f"-o{option}" for option in options), *arguments]
            return subprocess.run(command, cwd=scratch, check=True, stdout=subprocess.PIPE, text=True).stdout

        apt("apt-get", "update")
        download(apt)
        for package in Path(scratch).rglob("*.deb"):
            subprocess.run(["dpkg", "-x", package, prefix], check=True)
    if libraries := next(prefix.glob("usr/lib/*-linux-*"), None):
        (prefix / "libraries").symlink_to(libraries)
    finished.touch()


def mariadb(prefix: Path) -> None:
    def download(apt: Callable[..., str]) -> None:
        found = apt("apt-cache", "search", "--names-only", MARIADB_PACKAGES)
        apt("apt-get", "download", *(line.split()[0] for line in found.splitlines()))

    unpack(prefix, download)


def with_dependencies(prefix: Path, *packages: str) -> None:
    """The packages, and all that they need and this system lacks."""
    flags = ["--download-only", "--reinstall", "--no-install-recommends", "--yes"]
    unpack(prefix, lambda apt: apt("apt-get", "install", *flags, *packages))


def chromium(prefix: Path) -> None:
    """With fonts of its own, so that a page looks the same on every system."""
    with_dependencies(prefix, "chromium-headless-shell", "fonts-inter", "fonts-dejavu-core")
    (prefix / "fonts.conf").write_text(FONTS.format(cache=escape(str(prefix.absolute() / "font-cache"))))
