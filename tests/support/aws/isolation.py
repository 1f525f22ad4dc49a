"""Keeps every test, and every process that one starts, away from AWS and the user's credentials."""

import atexit
import os
import socket


def isolate_from_aws():
    """Points the SDK at a loopback port that this process holds and never listens on."""
    nowhere = socket.socket()
    nowhere.bind(("127.0.0.1", 0))
    atexit.register(nowhere.close)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing",
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{nowhere.getsockname()[1]}",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        BOTO_CONFIG=os.devnull,
    )
    for name in ("no_proxy", "NO_PROXY"):
        os.environ[name] = ",".join(filter(None, [os.environ.get(name), "127.0.0.1"]))
