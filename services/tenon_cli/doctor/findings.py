"""What `tenon doctor` finds, and how it prints that."""

from collections.abc import Iterable
from typing import Literal

import click
from msgspec import Struct
from msgspec.structs import replace

from tenon_model.text import printable

Severity = Literal["blocker", "warning", "unchecked"]
Topic = Literal["fields", "classes", "permissions", "drift", "claims", "dns", "settings"]

_TITLES: dict[Severity, str] = {
    "blocker": "Blockers",
    "warning": "Warnings",
    "unchecked": "Not checked",
}
_MOST_NAMED = 5


class Finding(Struct, frozen=True):
    """One thing that would not work, or might not, and what to do about it."""

    severity: Severity
    topic: Topic
    subjects: tuple[str, ...]  # Objects as `Kind/name`, IAM actions, or Karpenter's settings.
    problem: str
    remedy: str


class Report(Struct, frozen=True, rename="camel"):
    """The result of `tenon doctor`, as `-o json` prints it."""

    blocked: bool
    aws_identity: str  # Whose permissions were checked.
    node_pools: int
    node_claims: int
    findings: list[Finding]


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """Joins findings that differ only in their subjects, and puts the gravest first."""
    subjects: dict[Finding, dict[str, None]] = {}
    for each in findings:
        subjects.setdefault(replace(each, subjects=()), {}).update(dict.fromkeys(each.subjects))
    joined = (replace(each, subjects=tuple(names)) for each, names in subjects.items())
    return sorted(joined, key=lambda each: list(_TITLES).index(each.severity))


def print_report(report: Report, *, wide: bool) -> None:
    for severity, title in _TITLES.items():
        if findings := [each for each in report.findings if each.severity == severity]:
            click.echo(f"{title}:")
            for each in findings:
                click.echo(printable(f"  {_named(each.subjects, wide)}: {each.problem}"))
                click.echo(printable(f"    {each.remedy}"))
            click.echo()
    counts = f"NodePools: {report.node_pools:,}. NodeClaims: {report.node_claims:,}."
    click.echo(printable(f"{counts} AWS permissions are those of {report.aws_identity}."))
    click.echo("The switch is blocked." if report.blocked else "Nothing found blocks the switch.")


def _named(subjects: tuple[str, ...], wide: bool) -> str:
    if wide or len(subjects) <= _MOST_NAMED:
        return ", ".join(subjects)
    return f"{', '.join(subjects[:_MOST_NAMED])} and {len(subjects) - _MOST_NAMED:,} more"
