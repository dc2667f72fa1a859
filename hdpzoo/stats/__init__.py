"""Label-free summaries of a sampled model."""
