"""Checks that the folder where `tenon up` keeps NATS's data can take more."""

import tempfile

_ROOM_BYTES = 2**20


def why_unwritable(folder: str) -> str | None:
    """Tries a write, which meets quotas and a lack of inodes as well as a full disk."""
    try:
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(bytes(_ROOM_BYTES))
    except FileNotFoundError:
        return None  # No room is lacking, and waiting would not bring the folder back.
    except OSError as error:
        return f"cannot write to {folder}: {(error.strerror or str(error)).lower()}"
    return None
