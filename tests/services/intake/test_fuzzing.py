"""Whatever events come, intake judges them, and writes a log that every reader folds alike."""

import json
import random

import msgspec
import pytest

from tenon_intake.admission.admitting import Admitter
from tenon_intake.admission.consuming import read
from tenon_intake.admission.staging import StagedObjects
from tenon_manifests.errors import InputError
from tenon_state.objects import ObjectRecord, Objects
from tenon_state.slice import Commit
from tests.libs.manifests.test_fuzzing import OBJECTS, SURROUNDINGS, damaged, mutated

decode = msgspec.json.Decoder(Commit[ObjectRecord]).decode


def an_event(rng):
    obj = mutated(rng, rng.choice(rng.choice((OBJECTS, OBJECTS, SURROUNDINGS))))
    if rng.random() < 0.2 and isinstance(obj.get("spec"), dict) and obj.get("kind") == "Pod":
        obj["spec"]["nodeName"] = "host"
    if rng.random() < 0.2:
        obj = {"type": rng.choice(("ADDED", "DELETED")), "object": obj}
    body = json.dumps(obj).encode()
    return damaged(rng, body) if rng.random() < 0.1 else body


def state(objects):
    return objects.stored, objects.pods, objects.shapes


@pytest.mark.parametrize("seed", range(4))
def test_a_run_of_odd_events(seed):
    rng, follower, accepted = random.Random(seed), Objects(), 0
    staged = StagedObjects(follower)
    admitter = Admitter(staged)
    for position in range(1, 400):
        try:
            changes = read(an_event(rng)).changes
        except InputError:
            continue
        accepted += admitter.apply(changes)[0]
        admitter.refresh_volumes()
        follower.fold(decode(msgspec.json.encode(Commit(staged.take()))), position)
        assert state(follower) == state(staged.objects)
        if position % 50 == 0:  # A new leader, which starts from a snapshot.
            snapshot, follower = decode(msgspec.json.encode(follower.snapshot())), Objects()
            follower.restore(snapshot, position)
            staged = StagedObjects(follower)
            admitter = Admitter(staged)
    assert 0 < accepted < 400
