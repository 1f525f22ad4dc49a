import asyncio
import json
import threading
from types import SimpleNamespace

import pytest
from msgspec import Raw
from structlog.testing import capture_logs

from tenon_bus.feed import Delivery
from tenon_intake.admission import pods, time_limit
from tenon_intake.admission.consuming import Consumer
from tenon_intake.admission.crashes import MOST_CRASHES, CrashCounter
from tenon_runtime.term import Term
from tenon_state.objects import Founded
from tests.support.builders import (
    a_claim,
    a_container,
    a_limit_range,
    a_pod,
    a_workload,
    node_affinity,
    where,
)
from tests.support.bus import running
from tests.support.harness import PATIENCE
from tests.support.objects import deleted, pod
from tests.support.terms import leading


def delivery(sequence, event, stored_at=None):
    message = SimpleNamespace(data=json.dumps(event).encode(), headers=None)
    return Delivery(sequence, stored_at or sequence, message)


async def test_an_event_that_comes_again_to_a_new_leader_has_no_second_effect(bus):
    added, removed = delivery(1, pod("a")), delivery(2, deleted(pod("a")))
    async with leading(bus, "objects") as term:
        await Consumer(term, CrashCounter()).take([added, removed], 0)
    async with leading(bus, "objects") as term:
        await Consumer(term, CrashCounter()).take([added, delivery(3, pod("b"))], 0)
        assert list(term.view.objects.pods) == ["default/b"]


async def test_events_from_a_queue_that_was_made_anew_are_not_taken_for_repeats(bus):
    async with leading(bus, "objects") as term:
        consumer = Consumer(term, CrashCounter())
        await consumer.take([delivery(9, pod("a"))], 0)
        await consumer.take([delivery(1, pod("b"), stored_at=10)], 0)
        assert list(term.view.objects.pods) == ["default/a", "default/b"]


def rejections(term):
    news = [each.event for _, records in term.view.objects.outbox for each in records]
    return [(each.name, each.message) for each in news if each.reason == "Rejected"]


def on_poison(monkeypatch, mishap):
    """Makes it happen halfway through the admission of a pod named `poison`."""
    body_of = pods.body_of
    monkeypatch.setattr(pods, "body_of", lambda p: mishap() if "poison" in p.key else body_of(p))


BATCH = [delivery(1, pod("a")), delivery(2, [pod("half"), pod("poison")]), delivery(3, pod("b"))]


async def test_an_event_that_trips_tenon_up_is_rejected_once_and_leaves_no_trace(bus, monkeypatch):
    on_poison(monkeypatch, lambda: {}["a secret of the event's"])
    async with leading(bus, "objects") as term:
        consumer = Consumer(term, CrashCounter())
        with capture_logs() as lines:
            await consumer.take(BATCH, 0)
            await consumer.take(BATCH, 0)
        assert list(term.view.objects.pods) == ["default/a", "default/b"]
        assert rejections(term) == [("2", "Tenon failed on this event: KeyError")]
    [line] = lines
    assert "pods.py" in line["at"]
    assert "secret" not in str(line)


async def test_an_event_that_is_stuck_is_rejected_while_the_loop_goes_on(bus, monkeypatch):
    threads, released, begun = [], threading.Event(), threading.Event()

    def spin():
        """Reaches no checkpoint until it is released, and then lets the admission go on."""
        threads.append(threading.current_thread())
        begun.set()
        while not released.is_set():
            pass
        return Raw(b"{}")

    on_poison(monkeypatch, spin)
    async with leading(bus, "objects") as term:
        consumer = Consumer(term, CrashCounter())
        try:
            taking = asyncio.create_task(consumer.take(BATCH, 0))
            assert await asyncio.to_thread(begun.wait, PATIENCE)
            await bus.client.flush()
            monkeypatch.setattr(time_limit, "MOST_SECONDS", 0.2)
            await taking
        finally:
            released.set()
        await all_end(threads)
        await consumer.take([delivery(4, pod("c"))], 0)
        assert list(term.view.objects.pods) == ["default/a", "default/b", "default/c"]
        [(name, message)] = rejections(term)
        assert (name, "limit of 0.2 s" in message) == ("2", True)


async def all_end(threads):
    assert threads
    for each in threads:
        await asyncio.to_thread(each.join, PATIENCE)
        assert not each.is_alive()


def containers_against_limit_ranges():
    bounds = {"min": {f"example.com/r{index}": 0 for index in range(20)}}
    ranges = [a_limit_range(bounds, name=f"r{index}") for index in range(2000)]
    return ranges, a_pod("slow", containers=[{"name": f"c{index}"} for index in range(20_000)])


def sidecars_with_a_resource_each():
    sidecars = [
        a_container(f"c{n}", limits={f"example.com/r{n}": 1}, restartPolicy="Always")
        for n in range(40_000)
    ]
    return [], a_pod("slow", initContainers=sidecars)


def replicas_with_many_claims():
    claims = [a_claim(f"v{index}") for index in range(1000)]
    return [], a_workload("StatefulSet", "slow", replicas=500_000, volumeClaimTemplates=claims)


def exclusions_of_one_label():
    terms = [where("a", "NotIn", f"v{n}") for n in range(60_000)]
    return [], a_pod("slow", affinity=node_affinity({"matchExpressions": terms}))


@pytest.mark.parametrize(
    "events",
    [
        containers_against_limit_ranges,
        sidecars_with_a_resource_each,
        replicas_with_many_claims,
        exclusions_of_one_label,
    ],
)
async def test_an_event_that_would_take_minutes_is_rejected_and_its_thread_ends(
    bus, monkeypatch, events
):
    stored, slow = events()
    threads, start = [], time_limit._WorkThread.start
    monkeypatch.setattr(time_limit._WorkThread, "start", lambda t: (threads.append(t), start(t)))
    async with leading(bus, "objects") as term:
        consumer = Consumer(term, CrashCounter())
        await consumer.take([delivery(1, [*stored, pod("a", namespace="other")])], 0)
        monkeypatch.setattr(time_limit, "MOST_SECONDS", 1.0)
        await consumer.take([delivery(2, slow), delivery(3, pod("b", namespace="other"))], 0)
        await all_end(threads)
        assert list(term.view.objects.pods) == ["other/a", "other/b"]
        [(name, message)] = rejections(term)
        assert (name, "limit of 1 s" in message) == ("2", True)


async def test_an_event_that_ends_every_term_is_rejected_in_the_end_and_no_other(bus, monkeypatch):
    commit, crashes = Term.commit, 0

    async def die_on_poison(term, records):
        if "poison" in str(records):
            raise MemoryError
        await commit(term, records)

    monkeypatch.setattr(Term, "commit", die_on_poison)
    for _ in range(10):
        async with leading(bus, "objects") as term:
            try:
                await Consumer(term, CrashCounter()).take(BATCH, 0)
            except MemoryError:
                crashes += 1
    assert crashes == 1 + MOST_CRASHES
    assert list(term.view.objects.pods) == ["default/a", "default/b"]
    assert rejections(term) == [("2", "Tenon stopped 5 times on this event")]


async def test_terms_that_each_get_somewhere_count_against_no_event(bus):
    for number in range(1, 2 * MOST_CRASHES):
        async with leading(bus, "objects") as term:
            await Consumer(term, CrashCounter()).take([delivery(number, pod(f"p{number}"))], 0)
    assert (len(term.view.objects.pods), rejections(term)) == (2 * MOST_CRASHES - 1, [])


def hold_commits_of(monkeypatch, word):
    """Such a commit never comes back. Returns a queue that hears of each."""
    commit, held = Term.commit, asyncio.Queue()

    async def hold(term, records):
        if word in str(records):
            held.put_nowait(term.cluster)
            await asyncio.Future()
        await commit(term, records)

    monkeypatch.setattr(Term, "commit", hold)
    return held


async def end_a_term_at(held, bus, attempts, events, cluster="c"):
    async with (
        leading(bus, "objects", cluster) as term,
        running(Consumer(term, attempts).take(events, 0)),
    ):
        await asyncio.wait_for(held.get(), PATIENCE)


async def test_terms_that_their_process_outlives_count_against_no_event(bus, monkeypatch):
    attempts, events = CrashCounter(), [delivery(1, pod("unlucky"))]
    with monkeypatch.context() as while_nats_is_full:
        held = hold_commits_of(while_nats_is_full, "unlucky")
        for _ in range(MOST_CRASHES + 1):
            await end_a_term_at(held, bus, attempts, events)
    async with leading(bus, "objects") as term:
        await Consumer(term, attempts).take(events, 0)
    assert (list(term.view.objects.pods), rejections(term)) == (["default/unlucky"], [])


async def test_a_death_counts_against_one_clusters_suspect_only(bus, monkeypatch):
    events = [delivery(1, pod("slow"))]
    held = hold_commits_of(monkeypatch, "slow")
    for cluster in "ab":
        await end_a_term_at(held, bus, CrashCounter(), events, cluster)
    attempts = CrashCounter()
    async with (
        leading(bus, "objects", "a") as first,
        leading(bus, "objects", "b") as second,
        running(Consumer(first, attempts).take(events, 0)),
        running(Consumer(second, attempts).take(events, 0)),
    ):
        assert await held.get() == "a"
        await second.commit([Founded()])  # Whatever it had written before is now in its view.
        assert [each.view.objects.consumed.attempts for each in (first, second)] == [2, 1]


async def test_an_event_that_finds_no_memory_is_tried_again(bus, monkeypatch):
    def run_out():
        raise MemoryError

    async with leading(bus, "objects") as term:
        on_poison(monkeypatch, run_out)
        with pytest.raises(MemoryError):
            await Consumer(term, CrashCounter()).take(BATCH, 0)
    monkeypatch.undo()
    async with leading(bus, "objects") as term:
        await Consumer(term, CrashCounter()).take(BATCH, 0)
    assert (len(term.view.objects.pods), rejections(term)) == (4, [])


async def test_an_event_whose_commit_cannot_be_encoded_is_rejected(bus, monkeypatch):
    monkeypatch.setattr(pods, "digest", lambda *_: "\ud800")
    async with leading(bus, "objects") as term:
        await Consumer(term, CrashCounter()).take(BATCH[:1], 0)
    assert rejections(term) == [("1", "Tenon failed on this event: UnicodeEncodeError")]
