"""Finds the address and credentials of the API server that the settings name."""

from tenon_kube.errors import BadConfig
from tenon_kube.kubeconfig import Config, in_cluster, read_kubeconfig
from tenon_runtime.settings import Settings, StartRefused


def kube_config(settings: Settings) -> Config:
    """Reads the kubeconfig or the service account. Raises `StartRefused` if it is unusable."""
    try:
        path = settings.kubeconfig
        config = read_kubeconfig(path, settings.context) if path else in_cluster()
        config.tls()
        config.proxy()
    except BadConfig as error:
        raise StartRefused(str(error)) from error
    return config


def check_kubernetes(settings: Settings) -> None:
    if settings.has_kubernetes:
        kube_config(settings)
