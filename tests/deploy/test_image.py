"""Replays the Dockerfile's install in a clean environment, which builds and installs the wheel."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import starting
from tests.support.tools import ROOT

pytestmark = pytest.mark.timeout(600)

INSTRUCTIONS = re.findall(
    r"^([A-Z]+) (.+)$", (ROOT / "deploy/Dockerfile").read_text(), re.MULTILINE
)
PREFIX = "/opt/tenon"
CLEAN = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
# Compiling every dependency is most of the install's time. pip reads this as --no-compile.
CLEAN["PIP_COMPILE"] = "0"


def arguments_of(verb):
    return [arguments for each, arguments in INSTRUCTIONS if each == verb]


@pytest.fixture(scope="module")
def installed(servers, tmp_path_factory):
    """What the image copies from its build stage. The sources that it was built from are gone."""
    starting("pip")
    work, prefix = tmp_path_factory.mktemp("src"), tmp_path_factory.mktemp("opt")
    for verb, arguments in INSTRUCTIONS:
        words = [word.replace(PREFIX, str(prefix)) for word in shlex.split(arguments)]
        if verb == "COPY" and not words[0].startswith("--from"):
            copy(words[:-1], work / words[-1])
        elif verb == "RUN":
            program = sys.executable if words[0] == "python" else words[0]
            subprocess.run([program, *words[1:]], cwd=work, env=CLEAN, check=True)
    shutil.rmtree(work)
    return prefix


def copy(sources, target):
    in_context = (ROOT / ".dockerignore").read_text().splitlines()
    for name in sources:
        assert f"!{name}" in in_context
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, target, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, target)


def run(prefix, program, *arguments):
    command = [prefix / "bin" / program, *arguments]
    return subprocess.check_output(command, cwd=prefix, env=CLEAN, text=True)


def test_the_image_runs_what_was_installed_and_not_as_root():
    assert f"--from=build {PREFIX} {PREFIX}" in arguments_of("COPY")
    assert f"PATH={PREFIX}/bin:" in arguments_of("ENV")[0]
    assert arguments_of("ENTRYPOINT") == ['["tenon"]']
    assert int(arguments_of("USER")[-1].partition(":")[0]) > 0


def test_the_wheel_plans_outside_the_checkout(installed):
    example = ROOT / "deploy/examples/web.yaml"
    plan = json.loads(run(installed, "tenon", "plan", "-f", example, "-o", "json"))
    assert plan["summary"]["placed"] == 6


def test_the_wheel_holds_every_source_and_data_file(installed):
    [packages] = installed.glob("lib/python*/site-packages")
    wanted = [
        path.relative_to(ROOT / folder)
        for folder in ("libs", "services")
        for path in (ROOT / folder).glob("tenon_*/**/*")
        if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
    ]
    assert Path("tenon_cloud/ec2/regions/us-east-1.json") in wanted
    assert [path for path in wanted if not (packages / path).is_file()] == []


def test_every_module_imports_with_only_the_declared_dependencies(installed):
    modules = [
        ".".join(path.relative_to(ROOT / folder).with_suffix("").parts)
        for folder in ("libs", "services")
        for path in (ROOT / folder).glob("tenon_*/**/[a-z]*.py")
    ]
    script = f"import {', '.join(modules)}; print(tenon_cli.main.__file__)"
    assert run(installed, "python", "-c", script).startswith(str(installed))


def test_the_lock_file_pins_all_that_was_installed(installed):
    frozen = run(installed, "pip", "freeze", "--exclude", "tenon-autoscaler")
    pins = {line.split()[0] for line in (ROOT / "requirements.lock").read_text().splitlines()}
    assert set(frozen.lower().replace("_", "-").split()) - pins == set()
