"""Cloud providers: what they offer, and how their instances are launched and terminated."""
