"""N-gram language models, from maximum likelihood to the hierarchical Pitman-Yor process."""
