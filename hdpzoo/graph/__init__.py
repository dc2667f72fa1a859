"""The PyMC side: shared variables, the step method, and what a trace records."""
