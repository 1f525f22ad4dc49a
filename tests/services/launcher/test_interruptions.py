"""What an operator hears when the cloud's notices cannot be read."""

from types import SimpleNamespace

import pytest

from tenon_cloud.protocol import Unavailable
from tenon_launcher.interruptions import record_interruptions
from tests.support import clock

DENIED = "sqs:ReceiveMessage: AccessDenied"


def events_after(outages):
    """Each outage is so many failures in a row, and then an empty answer."""
    answers = [fails for length in outages for fails in [True] * length + [False]]
    events = []

    async def notices():
        if not answers:
            raise EOFError
        if answers.pop(0):
            raise Unavailable(DENIED)
        return []

    async def commit(records):
        events.extend(each.event for each in records)

    term = SimpleNamespace(cluster="c", commit=commit)
    with pytest.raises(EOFError):
        clock.run(record_interruptions(term, SimpleNamespace(notices=notices)))
    return events


@pytest.mark.parametrize(("outages", "count"), [([4, 4], 0), ([50], 1), ([5, 5], 2), ([250], 3)])
def test_an_unreadable_queue_is_an_event_once_it_lasts_and_again_while_it_does(outages, count):
    events = events_after(outages)
    assert [each.reason for each in events] == ["InterruptionQueueUnreadable"] * count
    assert all(each.message.endswith(DENIED) for each in events)
