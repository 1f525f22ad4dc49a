"""The limits on the size of an input, which docs/security.md lists."""

INPUT_BYTES = 512 * 2**20
NESTING = 100
OBJECTS_IN_AN_EVENT = 200_000
PODS = 1_000_000
LABELS = 1_000  # On one object.

# Aliases may add this many values to a YAML file, and ten more for each value written out.
ALIASED_VALUES = 400_000
ALIASED_PER_WRITTEN = 10
ALIASED_VALUES_AT_MOST = 10_000_000
