"""The ways of filling a draft: the packer, one pod at a time, and backtracking."""
