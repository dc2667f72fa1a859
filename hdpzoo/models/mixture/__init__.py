"""Dirichlet-process and hierarchical Dirichlet-process mixtures."""
