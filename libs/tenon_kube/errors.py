"""What can go wrong between Tenon and an API server. Each message is one line for a person."""


class KubeError(Exception):
    """The base of the errors that the client raises."""


class BadConfig(KubeError):
    """The kubeconfig, or the pod's service account, cannot be used."""


class Unreachable(KubeError):
    """There was no answer, or one that says to try later. A write may have taken effect."""


class ApiError(KubeError):
    """The API server refused the request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class NotFound(ApiError):
    """The object, or its whole resource type, does not exist."""


class Conflict(ApiError):
    """The object already exists, or is not the version or the UID that the request names."""


class Expired(ApiError):
    """The resourceVersion that a watch or a paged list continues from is too old."""


class Throttled(ApiError):
    """Too many requests or, for an eviction, a PodDisruptionBudget that allows none now."""


def error_for(status: int, message: str) -> ApiError:
    kinds = {404: NotFound, 409: Conflict, 410: Expired, 429: Throttled}
    return kinds.get(status, ApiError)(status, message)
