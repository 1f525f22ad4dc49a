"""No way of reading the time lets Tenon's code slip past the virtual clock."""

import ast
import asyncio
import subprocess
import sys
import time
from types import ModuleType

import pytest

from tests.support import clock
from tests.support.tools import ROOT

DAY = 86_400
# This talks to AWS, and so never runs on the virtual clock.
REAL_TIME_ONLY = "libs/tenon_cloud/aws/"


@pytest.mark.parametrize(
    ("imports", "reading", "start"),
    [
        ("from time import time", "time()", clock.START),
        ("from time import time as now", "now()", clock.START),
        ("from time import time_ns", "time_ns() / 1e9", clock.START),
        ("from time import monotonic", "monotonic()", 0),
        ("import time", "time.time()", clock.START),
        ("import time as clocks", "clocks.monotonic()", 0),
    ],
)
def test_a_module_reads_the_virtual_clock_only_during_a_run(monkeypatch, imports, reading, start):
    module = ModuleType("tenon_example")
    exec(f"{imports}\ndef read(): return {reading}", vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)

    async def a_day_later():
        await asyncio.sleep(DAY)
        return module.read()

    assert clock.run(a_day_later()) == pytest.approx(start + DAY, abs=1)
    assert module.read() == pytest.approx(time.time() if start else time.monotonic(), abs=60)


def test_a_module_that_is_imported_during_a_run_reads_it_too():
    program = """
from tests.support import clock
async def late():
    from tenon_catalog import service
    print(round(service.time() - clock.START))
clock.run(late())
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True) == "0\n"


def escapes(source):
    """The lines that reach a clock by a way that no module global holds."""
    tree = ast.parse(source)
    lines = set()
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ast.Name("datetime" | "date"), "now" | "utcnow" | "today"):
                lines.add(node.lineno)
            case ast.ImportFrom("time") | ast.Import([ast.alias("time")]) if node not in tree.body:
                lines.add(node.lineno)
            case ast.keyword("default_factory", ast.Name("time" | "monotonic")):
                lines.add(node.lineno)
    return sorted(lines)


@pytest.mark.parametrize(
    "source",
    ["datetime.now(UTC)", "def f(): import time", "at: float = field(default_factory=time)"],
)
def test_an_escape_is_found(source):
    assert escapes(source) == [1]


def test_the_source_has_no_escape():
    files = [each.relative_to(ROOT) for each in ROOT.glob("[ls]*/tenon_*/**/*.py")]
    assert files
    found = [
        f"{file}:{line}: call `time()` or `monotonic()`, imported at the top of the module"
        for file in files
        if not file.as_posix().startswith(REAL_TIME_ONLY)
        for line in escapes((ROOT / file).read_text())
    ]
    assert found == []
