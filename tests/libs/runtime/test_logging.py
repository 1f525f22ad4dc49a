import json
import logging
import subprocess
import sys
from pathlib import Path

import pytest
import structlog

from tenon_runtime.logging import configure_logging
from tenon_runtime.settings import Settings


@pytest.fixture
def logger(monkeypatch):
    """Makes a service's logger, and puts the process's own logging back afterwards."""
    before = structlog.get_config()
    monkeypatch.setattr(logging.getLogger("nats"), "disabled", False)

    def configured(**flags):
        configure_logging(Settings(**flags), "scheduler")
        return structlog.get_logger()

    yield configured
    structlog.configure(**before)
    structlog.contextvars.clear_contextvars()


def test_a_json_line_names_its_service_level_and_time(logger, capsys):
    logger(log_format="json").warning("launched", node="a")
    line = json.loads(capsys.readouterr().err)
    assert line.pop("timestamp").endswith("Z")
    assert line == {"event": "launched", "node": "a", "service": "scheduler", "level": "warning"}


def test_lines_below_the_level_are_dropped(logger, capsys):
    log = logger(log_level="warning")
    log.info("quiet")
    log.error("loud")
    [line] = capsys.readouterr().err.splitlines()
    assert "loud" in line


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_value_stays_on_one_line_of_bounded_length(logger, capsys, log_format):
    logger(log_format=log_format).info("rejected", pod="first\n\x1b[2Jsecond" + "x" * 100_000)
    [line] = capsys.readouterr().err.splitlines()
    assert "second" in line
    assert "\x1b" not in line
    assert len(line) < 2500


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_traceback_shows_the_cause_and_no_local_variable(logger, capsys, log_format):
    def connect(password):
        raise ValueError("no route")

    password = "s3cret"
    try:
        connect(password)
    except ValueError:
        logger(log_format=log_format).exception("failed")
    logged = capsys.readouterr().err
    assert "ValueError: no route" in logged
    assert password not in logged


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="only Linux has a device that is full")
def test_a_log_on_a_full_disk_does_not_stop_the_process():
    program = """
import structlog
from tenon_runtime.logging import configure_logging
from tenon_runtime.settings import Settings
configure_logging(Settings(), "up")
structlog.get_logger().error("lost")
print("alive")
"""
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=full)
    assert done.stdout == b"alive\n"
