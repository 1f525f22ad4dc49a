"""Made-up spot prices, for a snapshot that has no real ones.

They have the shape of the real market (a deep discount that varies most by family, a little by
size and zone, and is smaller for accelerators) and never change. They predict no bill.
"""

from zlib import crc32

from tenon_cloud.ec2.specs import InstanceSpec


def estimate_spot_prices(spec: InstanceSpec, zones: list[str], on_demand: float) -> list[float]:
    """Returns the type's price in each of the zones."""
    share = 0.50 if spec.gpu or spec.accelerator else 0.40
    of_type = 0.07 * _jitter(spec.family) + 0.02 * _jitter(spec.name)
    offsets = [of_type + 0.03 * _jitter(spec.name + zone) for zone in zones]
    return [round(on_demand * (share + offset), 4) for offset in offsets]


def _jitter(key: str) -> float:
    """Returns a number from -1 to 1 that depends only on the key."""
    return crc32(key.encode()) / 2**31 - 1
