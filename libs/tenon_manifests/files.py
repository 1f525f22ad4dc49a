"""Reads the files, folders and standard input that `-f` arguments name."""

import os
import sys
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NoReturn

from tenon_manifests import input_limits
from tenon_manifests.documents import Source, too_many_bytes
from tenon_manifests.errors import InputError, excerpt

STANDARD_INPUT = "-"

_SUFFIXES = (".yaml", ".yml", ".json")
_CHUNK_BYTES = 2**20


def sources_in(paths: Sequence[str]) -> Iterator[Source]:
    """Yields each file once, however often it is named. Sizes are checked before any is read."""
    try:
        sizes = {name: _size(name) for name in _distinct_files(paths)}
        left = input_limits.INPUT_BYTES
        for name, size in sizes.items():
            if (left := left - size) < 0:
                raise too_many_bytes(excerpt(name))
        for name, size in sizes.items():
            source = "standard input" if name == STANDARD_INPUT else excerpt(name)
            data = _read(name, size, left)
            if (left := left + size - len(data)) < 0:
                raise too_many_bytes(source)
            yield Source(data, source)
    except OSError as error:
        place = excerpt(str(error.filename or "standard input"))
        raise InputError(f"{place}: cannot be read: {error.strerror}") from error


def _distinct_files(paths: Sequence[str]) -> list[str]:
    by_target: dict[str, str] = {}
    for path in paths:
        is_folder = path != STANDARD_INPUT and os.path.isdir(path)
        for name in _files_under(path) if is_folder else [path]:
            by_target.setdefault(name if name == STANDARD_INPUT else os.path.realpath(name), name)
    return list(by_target.values())


def _files_under(folder: str) -> list[str]:
    found = sorted(
        path
        for parent, _, names in os.walk(folder, onerror=_fail)
        for name in names
        if name.lower().endswith(_SUFFIXES) and os.path.isfile(path := os.path.join(parent, name))
    )
    if not found:
        raise InputError(f"{excerpt(folder)}: this folder has no .yaml, .yml or .json file")
    return found


def _fail(error: OSError) -> NoReturn:
    raise error


def _size(name: str) -> int:
    """Zero for a pipe, whose size is known only once it is read."""
    return 0 if name == STANDARD_INPUT else os.stat(name).st_size


def _read(name: str, size: int, spare: int) -> bytes:
    if name == STANDARD_INPUT:
        return _read_stream(sys.stdin.buffer, spare)
    with open(name, "rb") as file:
        return file.read(size) if size and file.seekable() else _read_stream(file, size + spare)


def _read_stream(stream: BinaryIO, most: int) -> bytes:
    """Stops once it has more than `most` bytes, so that an endless stream ends."""
    chunks = []
    while most >= 0 and (chunk := stream.read(_CHUNK_BYTES)):
        chunks.append(chunk)
        most -= len(chunk)
    return b"".join(chunks)
