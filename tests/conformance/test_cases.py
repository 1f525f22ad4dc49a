"""Runs every case against `tenon plan`, and holds each plan to the independent checker too."""

from __future__ import annotations

import json
import shlex

import pytest
from click.testing import CliRunner

from tenon_cli.main import main
from tests.conformance.case_files import HERE, load_cases, load_catalog
from tests.conformance.expectations import EXPECTATIONS, Outcome, unmet
from tests.conformance.world import World
from tests.support.checker.check_plan import check
from tests.support.checker.kube import Json
from tests.support.shorthand import (
    Failure,
    keys,
    text,
)


@pytest.mark.parametrize("case", load_cases(HERE / "cases"), ids=str)
def test_case(case):
    validate(case.body)
    world = World()
    for number, step in enumerate(case.body["steps"], start=1):
        problems = run_step(world, case.body, step)
        assert not problems, f"step {number}: " + "\n".join(problems)


def validate(case: Json) -> None:
    keys("case", case, "name steps", "catalog flags")
    for step in case["steps"]:
        keys("step", step, "", "apply delete expect")
        keys("expect", step.get("expect") or {}, "", " ".join(EXPECTATIONS))
    if not any(step.get("expect") for step in case["steps"]):
        raise Failure("the case expects nothing")


def run_step(world: World, case: Json, step: Json) -> list[str]:
    for item in step.get("delete") or ():
        world.delete(item)
    for item in step.get("apply") or ():
        world.apply(item)
    expect, objects = step.get("expect") or {}, list(world.objects.values())
    flags, catalog = [text(flag) for flag in case.get("flags") or ()], None
    if "catalog" in case:
        path, catalog = load_catalog(case["catalog"])
        flags += ["--catalog", str(path)]
    if expect.keys() & {"resources", "podRequests"}:
        flags.append("--show-pods")
    plan = plan_of(objects, flags)
    if violations := check(objects, plan, catalog):
        return [f"invalid plan: {violation}" for violation in violations]
    world.carry_out(plan)
    return unmet(Outcome(world, plan, catalog), expect)


def plan_of(objects: list[Json], flags: list[str]) -> Json:
    document = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    arguments = ["plan", "-f", "-", "-o", "json", *flags]
    done = CliRunner().invoke(main, arguments, input=document, catch_exceptions=False)
    print(f"--- input {shlex.join(flags)}\n{document}\n--- plan\n{done.stdout}")
    assert done.exit_code in (0, 1), done.stderr
    plan = json.loads(done.stdout)
    assert done.exit_code == int(bool(plan["unschedulable"] or plan["rejected"]))
    return plan
