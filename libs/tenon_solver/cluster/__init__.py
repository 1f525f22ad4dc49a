"""The nodes and pods that exist, indexed for the solver."""
