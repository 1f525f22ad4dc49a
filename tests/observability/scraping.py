"""Reads what a service serves at /metrics, and runs `promtool`."""

import shutil
import subprocess

from prometheus_client.parser import text_string_to_metric_families

from tests.support.tools import missing


class Scrape:
    def __init__(self, *texts):
        self.families = [each for text in texts for each in text_string_to_metric_families(text)]
        self.samples = [sample for family in self.families for sample in family.samples]

    def values(self, name, **labels):
        named = (each for each in self.samples if each.name == name)
        return [each.value for each in named if labels.items() <= each.labels.items()]

    def sum(self, name, **labels):
        values = self.values(name, **labels)
        return sum(values) if values else None


def promtool(*arguments, stdin=None):
    program = shutil.which("promtool") or missing("promtool", "it comes with Prometheus")
    return subprocess.run([program, *arguments], input=stdin, capture_output=True, text=True)
