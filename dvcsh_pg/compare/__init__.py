"""Compares a table's pgvector index with one of ours, which exists only for the time of the comparison."""
