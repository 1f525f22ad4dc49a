"""The ways of filling a draft. `attempts.py` tries them in turn, and is the place to start.

- `by_parts.py` does that for each independent part of a batch.
- `fast_path.py` places nearly all pods. It ties together those that must share a node
  (`bundles.py`), picks zones (`domains.py`), turns per-host rules into counters
  (`host_counters.py`), merges pods that then look alike (`items.py`), and packs them into free room
  and new nodes (`tiers.py`, `purchase.py`, `spot.py`).
- `insertion.py` places the rest one pod at a time.
- `backtrack.py` searches exhaustively when a few pods are all there is and some still wait.
"""
