"""Users' tables, text and sequences, turned into checked arrays."""
