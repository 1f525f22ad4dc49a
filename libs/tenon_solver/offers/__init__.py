"""Every node that the pools could launch, and questions about them."""
