"""Whatever arrives, a reader gives a result or its own error: never another exception."""

import copy
import json
import math
import random
from contextlib import suppress
from fractions import Fraction

import msgspec
import pytest
import yaml

from tenon_manifests.catalog_file import read_catalog
from tenon_manifests.errors import InputError
from tenon_manifests.kinds import Manifest
from tenon_manifests.load import load_bytes
from tenon_manifests.reader import Deletion, read_event
from tenon_manifests.selectors import parse_selector
from tenon_model.quantity import QuantityError, format_quantity, parse_quantity
from tests.libs.manifests import test_pools, test_validation
from tests.libs.manifests.test_shapes import MOUNT, a_volume, a_zonal_class
from tests.libs.manifests.test_small_readers import a_catalog
from tests.support.builders import (
    a_claim,
    a_limit_range,
    a_node,
    a_pod,
    a_runtime_class,
    a_workload,
    snapshot_of,
)

OBJECTS = [
    *test_validation.ACCEPTED.values(),
    *test_pools.ACCEPTED.values(),
    *(obj for obj, _ in (*test_validation.REFUSED.values(), *test_pools.REFUSED.values())),
    a_pod("mounting", volumes=MOUNT, runtimeClassName="sandbox"),
    a_workload("StatefulSet", "db", volumeClaimTemplates=[a_claim()]),
    {"type": "DELETED", "object": a_pod()},
    {"type": "MODIFIED", "object": a_workload()},
    {"apiVersion": "v1", "kind": "PodList", "items": [a_pod()]},
]
SURROUNDINGS = [
    a_node("host"),
    a_claim(volumeName="pv"),
    a_volume("pv", "a"),
    a_zonal_class("zonal", "a"),
    a_runtime_class(overhead={"podFixed": {"cpu": "1m"}}),
    a_limit_range({"default": {"cpu": "2"}, "maxLimitRequestRatio": {"cpu": 9}}, name="fuzz"),
]
ODD_VALUES = [
    *(None, True, 0, -1, 2.5, 1e300, 2**31, 2**64, 10**40, [], {}, [None], [[]], {"": None}),
    *("", " ", "0", "-1", "1e999", "9" * 50, "1Ei", "100%", "Never", "Exists", "Gt", "Pod", "List"),
    *("\x00", "\x1b[2J", "\N{SNOWMAN}", "\N{SUPERSCRIPT TWO}", "a" * 400, "0001-01-01T00:00:00Z"),
]
OUTCOMES = {"accepted", "rejected", "unreadable"}
ODD_BYTES = [
    *(bytes([each]) for each in b"{}[]\"'\\:,&*!|>-?#%@\t\n\r \x00\xff\xc3"),
    *(b"---\n", b"<<: ", b"\\ud800", b"1e999", b"!!binary ", b"9" * 5000),
]


def places(value):
    for step in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, step
        if isinstance(value[step], dict | list):
            yield from places(value[step])


def mutated(rng, original):
    value = copy.deepcopy(original)
    for _ in range(rng.randint(0, 2)):
        holder, step = rng.choice(list(places(value)))
        odd = copy.deepcopy(rng.choice(ODD_VALUES))
        if isinstance(holder, dict) and isinstance(odd, str) and rng.random() < 0.3:
            holder[odd] = holder.pop(step)
        else:
            holder[step] = odd
    return value


def damaged(rng, data):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data) + 1)
        data = data[:start] + rng.choice(ODD_BYTES) + data[start + rng.choice((0, 1, 9)) :]
    return data


def check(data):
    """Both readers must finish, with text that is safe to print and objects that can be stored.

    Returns what became of the input as a whole: `accepted`, `rejected` in part, or `unreadable`.
    """
    messages = []
    try:
        batch = read_event(data)
        kept = [each for each in batch.changes if not isinstance(each, Deletion)]
        assert msgspec.json.decode(msgspec.json.encode(kept), type=list[Manifest]) == kept
        messages += [*batch.rejected, *batch.events]
        loaded = load_bytes(data, "fuzz")
        msgspec.json.encode(snapshot_of(loaded))
        messages += [*loaded.rejected, *loaded.events]
        texts = [each.kind + each.name + each.message for each in messages]
        outcome = "accepted" if kept and not loaded.rejected else "rejected"
    except InputError as error:
        texts, outcome = [str(error)], "unreadable"
    assert all(text.isprintable() for text in texts), data
    return outcome


@pytest.mark.parametrize("seed", range(4))
def test_odd_values_in_any_field(seed):
    rng, outcomes = random.Random(seed), set()
    for _ in range(300):
        obj = copy.deepcopy(rng.choice(OBJECTS))
        if obj.get("kind") == "Pod" and rng.random() < 0.3:
            obj["spec"]["nodeName"] = "host"  # A running pod skips most validation.
        others = [mutated(rng, each) if rng.random() < 0.1 else each for each in SURROUNDINGS]
        outcomes.add(check(json.dumps([mutated(rng, obj), *others]).encode()))
    assert outcomes == OUTCOMES


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("write", [json.dumps, yaml.safe_dump])
def test_damaged_text(write, seed):
    rng = random.Random(seed)
    texts = [write(each).encode() for each in rng.sample(OBJECTS, 30)]
    assert {check(damaged(rng, rng.choice(texts))) for _ in range(500)} == OUTCOMES


@pytest.mark.parametrize("seed", range(2))
def test_odd_catalogs(seed):
    rng, read = random.Random(seed), 0
    for _ in range(400):
        data = json.dumps(mutated(rng, a_catalog())).encode()
        with suppress(InputError):
            read_catalog(damaged(rng, data) if rng.random() < 0.4 else data, "fuzz")
            read += 1
    assert 0 < read < 400


@pytest.mark.parametrize("seed", range(2))
def test_odd_selectors(seed):
    rng, read = random.Random(seed), 0
    words = [*"ab1!=<>(), /\n\x00\N{SUPERSCRIPT TWO}", " in ", " notin ", "=="]
    for _ in range(3000):
        with suppress(InputError):
            parse_selector("".join(rng.choices(words, k=rng.randint(0, 8))))
            read += 1
    assert 0 < read < 3000


@pytest.mark.parametrize("seed", range(2))
def test_odd_quantities(seed):
    """One that is read has the value that its digits and suffix say, and survives being written."""
    rng, read = random.Random(seed), 0
    scales = {"": 1, "m": Fraction(1, 1000), "k": 1000, "Mi": 2**20, "Ei": 2**60}
    words = [*"0019.+-eE \n\x00_\N{ARABIC-INDIC DIGIT ONE}", "999", "9" * 41, "nan", "inf"]
    for _ in range(3000):
        number, suffix = "".join(rng.choices(words, k=rng.randint(0, 5))), rng.choice([*scales])
        with suppress(QuantityError):
            amount = parse_quantity(number + suffix)
            assert parse_quantity(format_quantity(amount, "memory")) == amount
            if abs(amount) < 2**62 and not number.strip().endswith("E"):
                assert amount == math.ceil(Fraction(number) * scales[suffix] * 1000)
            read += 1
    assert 0 < read < 3000
