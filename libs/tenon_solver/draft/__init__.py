"""The plan under construction, which accepts only bindings that pass the rules.

`pod_classes.py` groups the pending pods, and `offer_selector.py` chooses an offer for a new node
within `limits.py` and `fallbacks.py`. Those are built once for a solve. `plan_draft.py` has all
that one attempt changes, and `first_choices.py` settles its offers at the end. `parts.py` says
which pods need which pools, and `spot_share.py` spreads spot nodes over all the drafts of a plan.
"""
