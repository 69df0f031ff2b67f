"""Writes docs/reference.md from the configuration's JSON Schema. With --check, checks that page and every link."""

import argparse
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

ROOT = Path(__file__).resolve().parents[2]
SCHEMA, PAGE = ROOT / "schemas" / "config.schema.json", ROOT / "docs" / "reference.md"
OPENING = """\
<!-- scripts/harness/reference.py writes this page from the comments of the configuration's structs. Edit those. -->
# Configuration reference

Every key of the [configuration file](configuration.md). `--set` takes those of a pipeline, without `pipelines.NAME.`
before them. A key that has no meaning for its end is an error."""
TYPES = {"string": "text", "integer": "integer", "number": "number", "boolean": "boolean"}

Node = dict[str, Any]


def slug(heading: str) -> str:
    """As GitHub makes a heading's anchor."""
    return re.sub(r"[^\w\- ]", "", re.sub(r"\]\([^)]*\)", "", heading).strip().lower()).replace(" ", "-")


def prose(node: Node) -> str:
    """A description on one line, with a link for each page that it cites."""
    text = " ".join(node.get("description", "").split())
    return re.sub(r"\bdocs/(([\w/-]+\.md)(?:#[\w-]+)?)", r"[\2](\1)", text)


def choices(node: Node) -> list[tuple[str, str]]:
    """Each value of an enumeration, with its meaning if it has one."""
    if "const" in node:
        return [(node["const"], prose(node))]
    nested = [choice for part in node.get("oneOf", []) for choice in choices(part)]
    return nested + [(value, "") for value in node.get("enum", [])]


class Reference:
    """A table or a choice that several keys share is explained under the first, and the others link to that."""

    def __init__(self, schema: Node) -> None:
        self.schema = schema
        self.homes: dict[int, str] = {}

    def resolve(self, node: Node) -> Node:
        options = [option for option in node.get("anyOf", []) if option.get("type") != "null"]
        if len(options) == 1:
            return self.resolve(options[0])
        return self.resolve(self.schema["$defs"][node["$ref"].rpartition("/")[2]]) if "$ref" in node else node

    def shape(self, node: Node, path: str) -> tuple[str, Node, str]:
        """Gives a key's type in words, and the innermost type with its path."""
        node = self.resolve(node)
        if "items" in node:
            words, inner, path = self.shape(node["items"], path)
            return f"list of {words}", inner, path
        if isinstance(values := node.get("additionalProperties"), dict):
            words, inner, path = self.shape(values, f"{path}.NAME")
            return f"map to {words}", inner, path
        if "properties" in node:
            return f"[table](#{slug(self.homes.get(id(node), path))})", node, path
        if node.get("additionalProperties"):
            return "map to anything", node, path
        names = [f"`{value}`" for value, _ in choices(node)]
        for option in [] if names else node.get("anyOf", [node]):
            kinds = option["type"] if isinstance(option["type"], list) else [option["type"]]
            sign = "positive " if option.get("minimum") == 1 else ""
            names += [sign + TYPES[kind] for kind in kinds if kind != "null"]
        return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]])), node, path

    def section(self, table: Node, path: str) -> Iterator[str]:
        rows, tables = ["| key | type | meaning |", "|---|---|---|"], []
        for key, node in table["properties"].items():
            words, inner, inner_path = self.shape(node, f"{path}.{key}" if path else key)
            meaning, is_first = prose(node), id(inner) not in self.homes
            if "properties" in inner:
                self.homes.setdefault(id(inner), inner_path)
                tables += [(inner, inner_path)] if is_first else []
            elif not meaning:
                sys.exit(f"{inner_path} has no description; give its field a doc comment, and write the schema again")
            elif explained := "".join(f"<br>`{value}`: {text}" for value, text in choices(inner) if text):
                home = self.homes.setdefault(id(inner), f"[`{inner_path}`](#{slug(path)})")
                meaning += explained if is_first else f" The choices are those of {home}."
            required = ", required" if key in table.get("required", []) else ""
            cells = [f"`{key}`", words + required, meaning]
            rows.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
        if path:
            yield from filter(None, [f"## `{path}`", prose(table)])
        yield "\n".join(rows)
        for inner, inner_path in tables:
            yield from self.section(inner, inner_path)

    def page(self) -> str:
        return "\n\n".join([OPENING, *self.section(self.schema, "")]) + "\n"


def pages() -> Iterator[Path]:
    for folder, folders, files in os.walk(ROOT):
        folders[:] = sorted(name for name in folders if name not in ("target", "node_modules") and name[0] != ".")
        yield from (Path(folder, name) for name in sorted(files) if name.endswith(".md"))


def without_blocks(page: Path) -> str:
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text("utf-8"))


def anchors(page: Path) -> set[str]:
    counts = Counter(slug(heading) for heading in re.findall(r"(?m)^#+ (.*)", without_blocks(page)))
    return {f"{name}-{repeat}" if repeat else name for name, count in counts.items() for repeat in range(count)}


def broken_links(page: Path) -> Iterator[str]:
    for link in re.findall(r"\]\(([^)\s]+)", re.sub(r"`[^`\n]*`", "", without_blocks(page))):
        parts = urlsplit(link)
        if parts.scheme:
            continue
        target = page.parent / unquote(parts.path) if parts.path else page
        if not target.exists():
            yield f"{page.relative_to(ROOT)}: {link} leads to no file"
        elif parts.fragment and target.suffix == ".md" and unquote(parts.fragment) not in anchors(target):
            yield f"{page.relative_to(ROOT)}: {link} leads to no heading"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail on a stale page or a broken link")
    checks = parser.parse_args().check
    text = Reference(json.loads(SCHEMA.read_text("utf-8"))).page()
    if not checks:
        PAGE.write_text(text, "utf-8")
        return
    problems = [problem for page in pages() for problem in broken_links(page)]
    if not PAGE.exists() or PAGE.read_text("utf-8") != text:
        problems.append("docs/reference.md is stale; run python3 scripts/harness/reference.py")
    if problems:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
