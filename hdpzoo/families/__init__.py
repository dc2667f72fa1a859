"""The component distributions of mixtures and hidden Markov models, one file each."""
