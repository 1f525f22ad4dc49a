"""Reads the cases and their catalogs. README.md describes the format."""

from __future__ import annotations

import json
from collections import Counter
from functools import cache
from pathlib import Path
from typing import NamedTuple

import yaml

from tests.support.checker import kube
from tests.support.checker.kube import Json
from tests.support.shorthand import Failure

HERE = Path(__file__).resolve().parent


class Case(NamedTuple):
    file: Path
    body: Json

    def __str__(self) -> str:
        return f"{self.file.stem}: {self.body.get('name', '(no name)')}"


class _StrictLoader(kube.YamlLoader):
    """Refuses a repeated key, which YAML would let replace the first in silence."""

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        if not hasattr(node, "checked"):
            node.checked = True
            keys = Counter(key.value for key, _ in node.value if key.value != "<<")
            if repeated := [key for key, count in keys.items() if count > 1]:
                raise Failure(f"line {node.start_mark.line + 1}: repeated key {repeated[0]}")
        super().flatten_mapping(node)


def load_cases(path: Path) -> list[Case]:
    if path.is_dir():
        return [case for file in sorted(path.rglob("*.yaml")) for case in load_cases(file)]
    try:
        items = yaml.load(path.read_bytes(), _StrictLoader)
    except (OSError, yaml.YAMLError, Failure) as error:
        raise Failure(f"{path}: {error}") from error
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise Failure(f"{path}: not a list of cases")
    # The round trip parts the values that anchors share, and turns timestamps back into text.
    items = json.loads(json.dumps(items, default=lambda time: f"{time:%Y-%m-%dT%H:%M:%SZ}"))
    return [Case(path, item) for item in items if set(item) != {"define"}]


@cache
def load_catalog(name: str) -> tuple[Path, Json]:
    path = HERE / "catalogs" / f"{name}.json"
    if not path.is_file():
        raise Failure(f"no catalog named {name}")
    return path, json.loads(path.read_bytes())
