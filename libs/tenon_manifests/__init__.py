"""Turns Kubernetes manifests, in YAML or JSON, into the types of `tenon_model`.

`documents` splits the bytes, `reader` decodes each document into one of `objects/` and checks it by
`validation/`, and `admission` applies what the API server does to a new pod. `load` runs all of
these and builds a snapshot for `tenon plan`. Intake uses the same parts on one event at a time.
"""
