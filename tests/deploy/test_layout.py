"""The repository's own rules, where a tool would let a new package slip past them."""

import re
import tomllib

from tests.support.tools import ROOT

PACKAGES = [path.parent for path in ROOT.glob("[ls]*/tenon_*/__init__.py")]


def test_every_package_has_a_place_in_the_import_rules():
    rules = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    layers = re.findall(r"\w+", " ".join(rules["contracts"][0]["layers"]))
    names = {package.name for package in PACKAGES}
    assert names == set(rules["root_packages"]) == set(layers)


def test_every_package_is_marked_as_typed():
    assert [package.name for package in PACKAGES if not (package / "py.typed").exists()] == []


def test_the_lock_file_holds_pins_and_no_address():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    pin = re.compile(r"#[^:]*:?|[a-z0-9-]+==[\w.]+( ; [^:]+)?")
    assert [line for line in lines if not pin.fullmatch(line)] == []
