"""Renders a node's user data in its AMI family's format."""

from itertools import islice

from tenon_cloud.aws.bootstrap import al2023, bottlerocket, windows
from tenon_cloud.aws.bootstrap.node import BadUserData, NodeSetup
from tenon_model.node_class import NodeClass

_MOST_MESSAGES = 10
MOST_BYTES = 16 * 1024  # EC2's limit, before base64.


def user_data(setup: NodeSetup) -> bytes:
    """The same setup always gives the same bytes. Raises `BadUserData`."""
    _check_size(setup.node_class.launch.user_data.encode(), "spec.userData")
    match setup.node_class.ami_family:
        case "AL2023":
            text = al2023.render(setup)
        case "Bottlerocket":
            text = bottlerocket.render(setup)
        case "Windows2019" | "Windows2022" | "Windows2025":
            text = windows.render(setup)
        case "Custom":
            text = setup.node_class.launch.user_data
        case other:
            raise BadUserData(f"the {other} family is not supported")
    return _check_size(text.encode(), "user data, with the node's own settings,")


def ignored_settings(node_class: NodeClass) -> tuple[str, ...]:
    """Returns a message for each setting in valid user data that nodes will not get."""
    if node_class.ami_family != "Bottlerocket":
        return ()
    return tuple(islice(bottlerocket.ignored(node_class.launch.user_data), _MOST_MESSAGES))


def _check_size(data: bytes, what: str) -> bytes:
    if len(data) > MOST_BYTES:
        raise BadUserData(f"{what} is {len(data):,} bytes, and EC2 takes {MOST_BYTES:,}")
    return data
