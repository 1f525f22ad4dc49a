"""deploy/up and deploy/test, in a copy of the checkout whose programs only print their calls."""

import os
import shutil
import subprocess

import pytest

from tests.support.tools import ROOT

BASICS = ("bash", "cat", "cksum", "dirname", "ln")
CHECKS = ("ruff", "mypy", "lint-imports", "pytest")


class Checkout:
    def __init__(self, folder):
        self.root, self.path = folder / "my checkout", folder / "bin"
        shutil.copytree(ROOT / "deploy", self.root / "deploy")
        for name in ("pyproject.toml", "requirements.lock"):
            shutil.copy(ROOT / name, self.root)
        self.path.mkdir()
        for name in BASICS:
            (self.path / name).symlink_to(shutil.which(name))

    def add_venv(self, pip_status=0):
        pip = f'[ "$2" != pip ] || {{ echo installing >&2; exit {pip_status}; }}'
        programs = {"python": pip, "pip": "", "nats-server": "", "tenon": 'printf "[%s]" "$@"'}
        programs |= {name: f'printf {name}; printf "[%s]" "$@"; echo' for name in CHECKS}
        (self.root / ".venv/bin").mkdir(parents=True, exist_ok=True)
        for name, body in programs.items():
            program = self.root / ".venv/bin" / name
            program.write_text(f"#!/bin/sh\n{body}\n")
            program.chmod(0o755)

    def up(self, *flags):
        return self.run("up", *flags)

    def run(self, script, *flags):
        command, variables = [self.root / "deploy" / script, *flags], {"PATH": os.fspath(self.path)}
        return subprocess.run(command, env=variables, capture_output=True, text=True, check=False)

    def installs(self):
        return "installing" in self.up().stderr.splitlines()


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def test_flags_reach_tenon_up_as_they_were_typed(checkout):
    checkout.add_venv()
    assert checkout.up("--data-dir", "my $HOME *").stdout == "[up][--data-dir][my $HOME *]"


def test_an_activated_environment_has_the_nats_server_that_was_found(checkout):
    checkout.add_venv()
    (checkout.root / ".venv/bin/nats-server").rename(checkout.path / "nats-server")
    checkout.up()
    assert (checkout.root / ".venv/bin/nats-server").samefile(checkout.path / "nats-server")


def test_packages_are_installed_again_only_when_the_lock_file_changes(checkout):
    checkout.add_venv()
    assert [checkout.installs(), checkout.installs()] == [True, False]
    (checkout.root / "requirements.lock").write_text("click==8.2.0\n")
    assert checkout.installs()


def test_a_failed_install_stops_the_script_and_is_tried_again(checkout):
    checkout.add_venv(pip_status=1)
    done = checkout.up()
    assert (done.returncode, done.stdout) == (1, "")
    checkout.add_venv()
    assert checkout.installs()


def test_a_machine_with_no_python_is_told_so_in_one_line(checkout):
    done = checkout.up()
    assert done.returncode == 1
    assert done.stderr.splitlines() == [
        "tenon: Python 3.11 or later is needed: install it, or set PYTHON to its path"
    ]


@pytest.mark.parametrize(
    ("arguments", "lints", "to_pytest"),
    [
        ([], True, ""),
        (["-k", "a or b"], True, "[-k][a or b]"),
        (["--quick"], True, "[-m][not server and not slow]"),
        (["-k", "a or b", "--quick"], True, "[-m][not server and not slow][-k][a or b]"),
        (["tests/libs", "-x"], False, "[tests/libs][-x]"),
        (["--quick", "tests/libs"], False, "[-m][not server and not slow][tests/libs]"),
    ],
)
def test_the_arguments_choose_the_checks_and_the_tests(checkout, arguments, lints, to_pytest):
    checkout.add_venv()
    done = checkout.run("test", *arguments)
    *linters, tests = done.stdout.splitlines()
    expected = ["ruff[check][.]", "ruff[format][--check][.]", "mypy[]", "lint-imports[--no-logo]"]
    assert (done.returncode, linters) == (0, expected if lints else [])
    assert tests.endswith(f"[loadfile]{to_pytest}")


def test_only_the_quick_run_does_without_nats(checkout):
    checkout.add_venv()
    with (checkout.root / "deploy/bootstrap.sh").open("a") as bootstrap:
        bootstrap.write('ensure_nats() { die "no NATS to be had"; }\n')
    assert checkout.run("test", "--quick").returncode == 0
    assert "no NATS to be had" in checkout.run("test").stderr


def test_a_failed_check_fails_the_run_and_the_others_still_run(checkout):
    checkout.add_venv()
    (checkout.root / ".venv/bin/mypy").write_text("#!/bin/sh\nexit 1\n")
    done = checkout.run("test", "--quick")
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "tenon: failed: mypy")
    assert done.stdout.splitlines()[-1].startswith("pytest[")
