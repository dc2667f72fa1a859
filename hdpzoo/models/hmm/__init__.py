"""The sticky hierarchical Dirichlet-process hidden Markov model."""
