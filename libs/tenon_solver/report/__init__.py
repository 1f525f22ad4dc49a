"""The report of `tenon plan`, and its what-ifs."""
