"""The repository's own rules, where a tool would let a new package slip past them."""

import re
import tomllib

from tests.support.tools import ROOT

PACKAGES = [path.parent for path in ROOT.glob("[ls]*/tenon_*/__init__.py")]
TESTS = ROOT / "tests"
MIRRORS = ("libs", "services")
# Each is a suite's own engine, which other suites drive too.
LENT = ("tests.simulation.logs", "tests.simulation.world", "tests.libs.solver.planning")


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


def test_every_package_has_a_folder_of_tests_and_every_such_folder_a_package():
    wanted = {(each.parent.name, each.name.removeprefix("tenon_")) for each in PACKAGES}
    tests = [each for top in MIRRORS for each in (TESTS / top).rglob("test_*.py")]
    assert {each.relative_to(TESTS).parts[:2] for each in tests} == wanted


def test_a_suite_imports_only_from_itself_and_from_support():
    def suite(folder):
        return "mirror" if folder in MIRRORS else folder

    strays = [
        f"{file.relative_to(ROOT)} imports {module}"
        for file in TESTS.rglob("*.py")
        for module, folder in re.findall(r"(?:from|import) (tests\.(\w+)[\w.]*)", file.read_text())
        if suite(folder) not in ("support", suite(file.relative_to(TESTS).parts[0]))
        and module not in LENT
    ]
    assert strays == []
