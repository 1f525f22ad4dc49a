"""`tenon up` recovers by itself from a disk that was full, and from a NATS that has hung."""

import os
import resource
import signal

import pytest

from tests.support.harness import QUICK, Tenon, eventually, is_alive
from tests.support.objects import deployment

pytestmark = pytest.mark.server


def carries_on(tenon, before):
    eventually(tenon.is_ready)
    assert tenon.bound(3) == before
    tenon.apply(deployment("after", 2))
    assert before.items() <= tenon.bound(5).items()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux limits another process")
def test_nothing_is_lost_to_a_full_disk_and_the_log_and_readyz_say_what_is_wrong(tmp_path):
    """A limit on the size of files stands in for the disk, which only root could make."""
    with Tenon(tmp_path, *QUICK) as tenon:
        tenon.apply(deployment("before", 3))
        before, children = tenon.bound(3), tenon.children()
        _, most = usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(children["nats-server"], resource.RLIMIT_FSIZE, (0, most))
        others = (tenon.process.pid, children["intake"])
        for pid in others:  # These still have room for their log.
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (2**19, most))

        cause = f"cannot write to {tmp_path}: file too large"
        eventually(lambda: "NATS is stopped" in tenon.log)
        assert cause in tenon.log
        assert not is_alive(children["nats-server"])
        eventually(lambda: tenon.request("GET", "/readyz") == (503, f"{cause}\n"))

        for pid in others:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
        carries_on(tenon, before)


def test_a_nats_that_hangs_is_restarted(tmp_path):
    with Tenon(tmp_path, *QUICK) as tenon:
        tenon.apply(deployment("before", 3))
        before, hung = tenon.bound(3), tenon.children()["nats-server"]
        eventually(lambda: "NATS is answering" in tenon.log)
        os.kill(hung, signal.SIGSTOP)
        eventually(lambda: tenon.children()["nats-server"] != hung)
        assert "its streams have stopped answering" in tenon.log
        carries_on(tenon, before)
