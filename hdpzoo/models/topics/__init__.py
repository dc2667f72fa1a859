"""The HDP topic model."""
