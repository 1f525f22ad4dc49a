"""Runs programs for tests, and finds those that are not Python packages."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.harness import TENON
from tests.support.servers import starting

ROOT = Path(__file__).parents[2]


def missing(tool: str, how_to_get_it: str):
    """Skips the test, unless in CI, where no test may go unrun."""
    message = f"{tool} is missing: {how_to_get_it}"
    if os.environ.get("CI") == "true":
        pytest.fail(message)
    pytest.skip(message)


def compose_command() -> list[str]:
    for command in (["docker-compose"], ["docker", "compose"]):
        if shutil.which(command[0]):
            probe = subprocess.run([*command, "version"], capture_output=True, check=False)
            if probe.returncode == 0:
                return command
    return missing("Docker Compose", "see https://docs.docker.com/compose/install/")


def tenon_command(*arguments) -> list[str]:
    return [*TENON, *map(str, arguments)]


@contextmanager
def running(command, **options):
    """A process that ends with the block."""
    starting(command[0])
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()
