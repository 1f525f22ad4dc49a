import asyncio

from tenon_bus import successors
from tenon_bus.connection import Access, Bus
from tests.support.harness import PATIENCE, NatsServer
from tests.support.relay import Relay


async def test_a_connection_leaves_a_running_server_whose_address_another_has_taken(
    nats_server, tmp_path, monkeypatch
):
    monkeypatch.setattr(successors, "CHECK_SECONDS", 0.1)
    bus, moved = Bus(), asyncio.Event()
    bus.on_reconnect.add(moved.set)
    with NatsServer(tmp_path / "new", server_name="new") as successor:
        async with (
            Relay(nats_server.port) as service,
            bus.connected(
                Access(f"tcp://127.0.0.1:{service.port}"), "test"
            ),  # As a kubelet has it.
        ):
            service.target_port = successor.port
            await asyncio.wait_for(moved.wait(), PATIENCE)
            assert bus.client._server_info["server_name"] == "new"
            await bus.provision()
