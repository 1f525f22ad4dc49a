import asyncio
import shutil

import pytest
from nats.js.errors import BadRequestError

from tenon_bus.log_reader import LogLost, LogReader, NewerFormat
from tenon_bus.log_writer import PART_BYTES, Deposed
from tenon_model.plan import Event
from tenon_state.slice import Noticed
from tests.support.bus import Note, Notes, reading, restart, running, writing

MEBIBYTE = 2**20


def headers(part="1/1", version="1"):
    return {"Tenon-Format": version, "Tenon-Epoch": "other", "Tenon-Part": part}


async def test_what_is_appended_is_in_the_slice_of_the_writer_and_of_a_late_reader(bus):
    async with writing(bus) as writer:
        await writer.append([Note("a", "1"), Note("b", "2")], {"objects": 7})
        assert writer.reader.slice.texts == {"a": "1", "b": "2"}
    async with reading(bus) as late:
        assert late.slice.texts == {"a": "1", "b": "2"}
        assert late.slice.basis == {"objects": 7}


async def test_appends_made_at_once_share_a_commit(bus):
    async with writing(bus) as writer:
        before = writer.revision
        await asyncio.gather(*(writer.append([Note(str(n))]) for n in range(100)))
        assert writer.reader.slice.applied == [str(n) for n in range(100)]
        assert writer.revision == before + 1


async def test_a_new_writer_fences_the_old_one_off(bus):
    async with writing(bus) as old:
        await old.append([Note("before")])
        async with writing(bus) as new, running(old.append([Note("stale")])) as stale:
            with pytest.raises(Deposed):
                await old.task
            await new.append([Note("after")])
            assert new.reader.slice.applied == ["before", "after"]
            assert not stale.done()


async def test_a_write_whose_acknowledgement_is_lost_lands_once(bus, monkeypatch):
    publish = bus.streams.publish

    async def store_and_time_out(*arguments, **options):
        monkeypatch.undo()
        await publish(*arguments, **options)
        raise TimeoutError

    async with writing(bus) as writer:
        monkeypatch.setattr(bus.streams, "publish", store_and_time_out)
        await writer.append([Note("once")])
        await writer.append([Note("next")])
        assert writer.reader.slice.applied == ["once", "next"]


async def test_a_commit_larger_than_a_message_arrives_whole_in_small_parts(bus):
    notes = [Note(str(n), "x" * 1000) for n in range(3000)]
    async with writing(bus) as writer, reading(bus) as reader:
        commits = []
        reader.listeners.append(commits.append)
        await writer.append(notes)
        await reader.catch_up()
    assert commits == [notes]
    assert len((await bus.streams.get_msg(reader.stream, 2)).data) == PART_BYTES < 512 * 1024


async def test_half_a_commit_from_a_writer_that_died_has_no_effect(bus):
    async with reading(bus) as reader:
        half = b'{"records":[{"type":"Note","key":"half"},'
        await bus.streams.publish(reader.subject("commit"), half, headers=headers("1/2"))
        async with writing(bus) as writer:
            await writer.append([Note("whole")])
        await reader.catch_up()
        assert reader.slice.applied == ["whole"]


async def test_a_log_stays_bounded_and_a_late_reader_starts_from_its_snapshot(bus):
    async with writing(bus, MEBIBYTE) as writer:
        await writer.append([Note("first", "kept")])
        for n in range(500):
            await writer.append([Note(str(n % 5), f"{n:10000}")])
        state = (await bus.streams.stream_info(writer.reader.stream)).state
        assert state.bytes <= MEBIBYTE
        assert state.first_seq > 300
        async with reading(bus) as late:
            assert late.slice.texts == writer.reader.slice.texts
            assert late.slice.texts["first"] == "kept"
            assert len(late.slice.applied) < 40


async def test_a_late_reader_folds_little_more_than_the_slice_however_large_the_log(bus):
    async with writing(bus, 512 * MEBIBYTE) as writer:
        for n in range(60):
            await writer.append([Note(str(n % 5), f"{n:400000}")])
    async with reading(bus) as late:
        assert len(late.slice.applied) < 30


async def test_a_late_reader_is_spared_a_long_run_of_small_commits(bus):
    async with writing(bus) as writer:
        for n in range(1100):
            await writer.append([Note("a", str(n))])
    async with reading(bus) as late:
        assert len(late.slice.applied) < 200


async def test_a_snapshot_waits_until_it_need_not_repeat_the_news(bus):
    async with writing(bus, 4 * MEBIBYTE) as writer:
        await writer.append([Noticed(Event("Pod", "a", "Tested", "x" * 1_200_000), 0.0)])
        await writer.append([], announced=writer.revision)
        await writer.append([])
        assert 0 < writer.reader.snapshot_bytes < 1000


async def test_a_log_grows_before_it_would_trim_what_is_needed(bus):
    async with writing(bus, MEBIBYTE) as writer:
        for n in range(10):
            await writer.append([Note(str(n), "x" * 700_000)])
        async with reading(bus) as late:
            assert len(late.slice.texts) == 10


async def test_a_reader_that_was_left_behind_by_trimming_says_so(bus):
    async with writing(bus, MEBIBYTE) as writer:
        async with reading(bus) as reader:
            pass
        for n in range(200):
            await writer.append([Note("a", f"{n:10000}")])
        with pytest.raises(LogLost, match="no longer holds"):
            await reader.follow()


async def test_writer_and_reader_go_on_through_crashes_of_nats(bus, nats_server):
    async with writing(bus) as writer, reading(bus) as reader:
        written = []

        async def write_without_pause():
            while True:
                written.append(str(len(written)))
                await writer.append([Note(written[-1])])

        async with running(write_without_pause()):
            for _ in range(2):
                await reader.reach(reader.sequence + 50)
                await restart(nats_server)
            await reader.reach(reader.sequence + 50)
        await writer.append([])
        await reader.catch_up()
        assert reader.slice.applied == writer.reader.slice.applied == written


async def test_a_reader_notices_that_nats_came_back_empty(bus, nats_server):
    async with writing(bus) as writer:
        await asyncio.to_thread(nats_server.kill)
        shutil.rmtree(nats_server.folder / "jetstream")
        await asyncio.to_thread(nats_server.start)
        with pytest.raises(LogLost, match="is gone"):
            await writer.reader.task


async def test_a_reader_does_not_take_a_new_log_for_the_rest_of_the_old(bus):
    async with writing(bus) as old:
        await old.append([Note("old")])
    await bus.streams.delete_stream(old.reader.stream)
    async with writing(bus) as new:
        for key in "abc":
            await new.append([Note(key)])
    with pytest.raises(LogLost, match="made anew"):
        await old.reader.follow()


async def test_unknown_fields_are_ignored_and_a_newer_format_is_refused_by_name(bus):
    reader = LogReader(bus, "c", Notes())
    await reader.create()
    body = b'{"records":[{"type":"Note","key":"a","colour":"red"}],"weather":1}'
    await bus.streams.publish(reader.subject("commit"), body, headers=headers())
    await bus.streams.publish(reader.subject("commit"), b"?", headers=headers(version="3"))
    with pytest.raises(NewerFormat, match="TENON_LOG_notes_c holds records of format 3"):
        await reader.follow()
    assert reader.slice.applied == ["a"]


async def test_a_reader_keeps_up_with_more_than_the_flow_control_window(bus):
    async with writing(bus, 512 * MEBIBYTE) as writer:
        await writer.append([Note(str(n), f"{n:400000}") for n in range(100)])
    async with reading(bus) as late:
        assert len(late.slice.applied) == 100


async def test_a_log_is_created_though_its_subjects_overlap_those_of_a_race_winner(
    bus, monkeypatch
):
    add_stream = bus.streams.add_stream

    async def lose(config):
        await add_stream(config)
        raise BadRequestError(code=400, err_code=10065)

    monkeypatch.setattr(bus.streams, "add_stream", lose)
    async with writing(bus) as writer:
        await writer.append([Note("a", "1")], {})
        assert writer.reader.slice.texts == {"a": "1"}


async def test_a_log_is_not_created_over_the_subjects_of_another_stream(bus):
    reader = LogReader(bus, "c", Notes())
    await bus.streams.add_stream(name="foreign", subjects=[reader.subject("*")])
    with pytest.raises(BadRequestError, match="overlap"):
        await reader.create()
