"""Reads the price file, a YAML or JSON mapping from instance types to their on-demand prices."""

import re
from pathlib import Path

import msgspec

from tenon_manifests.catalog_file import HIGHEST_PRICE
from tenon_manifests.documents import Source
from tenon_manifests.errors import InputError, excerpt, quoted

_INSTANCE_TYPE = re.compile(r"[a-z][-a-z0-9]*\.[-a-z0-9]+")
_EXPECTED = "expected instance types and their hourly prices, such as `m5.large: 0.096`"


def read_price_file(path: str) -> dict[str, float]:
    """Raises `InputError`."""
    try:
        source = Source(Path(path).read_bytes(), path)
        documents = [msgspec.json.decode(each) for each in source.documents()]
    except OSError as error:
        raise InputError(f"{excerpt(path)}: {error.strerror}") from error
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{path}: {excerpt(str(error))}") from error
    if len(documents) != 1 or not isinstance(prices := documents[0], dict) or not prices:
        raise InputError(f"{path}: {_EXPECTED}")
    for name, price in prices.items():
        if not _INSTANCE_TYPE.fullmatch(name):
            problem = f"{quoted(name)} is not an instance type; {_EXPECTED}"
        elif type(price) not in (int, float) or not 0 < price <= HIGHEST_PRICE:
            problem = f"{excerpt(name)}: the price must be a number of dollars an hour, above 0"
        else:
            continue
        raise InputError(f"{source.place(0, (name,))}: {problem}")
    return {name: float(price) for name, price in prices.items()}
