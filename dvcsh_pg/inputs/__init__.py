"""Turns arrays, data frames and files into checked batches. Nothing here needs a database."""
