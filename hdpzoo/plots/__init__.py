"""Plots, one file each. They draw what the result functions compute."""
