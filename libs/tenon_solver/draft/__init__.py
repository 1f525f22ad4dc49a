"""The plan under construction, which accepts only bindings that pass the rules."""
