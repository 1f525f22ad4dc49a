"""`tenon doctor`: what would not work if Tenon took a cluster over from Karpenter."""
