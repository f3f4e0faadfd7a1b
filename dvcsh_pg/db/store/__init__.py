"""What an index keeps in the database, and the protocols by which it is changed."""
