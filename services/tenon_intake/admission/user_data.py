"""Hides a node class's `userData`, which often holds secrets, from everything but launches."""

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from tenon_intake.admission.staging import body_of, manifest_of
from tenon_manifests.errors import Refused
from tenon_manifests.objects.karpenter import EC2NodeClass
from tenon_state.objects import Stored

HIDDEN = "(hidden)"


def public_body(stored: Stored) -> Raw:
    if stored.kind != "EC2NodeClass":
        return stored.body
    node_class = msgspec.json.decode(stored.body, type=EC2NodeClass)
    return (
        body_of(_with_user_data(node_class, HIDDEN)) if node_class.spec.user_data else stored.body
    )


def unhidden(sent: EC2NodeClass, before: Stored | None) -> EC2NodeClass:
    """Restores the stored user data to a class that was read, edited and sent back.

    Raises `Refused` if none is stored.
    """
    if sent.spec.user_data != HIDDEN:
        return sent
    earlier = manifest_of(before) if before else None
    if not (isinstance(earlier, EC2NodeClass) and earlier.spec.user_data):
        raise Refused(f'spec.userData: "{HIDDEN}" stands for what is stored, and nothing is')
    return _with_user_data(sent, earlier.spec.user_data)


def _with_user_data(node_class: EC2NodeClass, user_data: str) -> EC2NodeClass:
    return replace(node_class, spec=replace(node_class.spec, user_data=user_data))
