"""Local regression: the DP-GLM, its hierarchical form, and the global linear baseline."""
