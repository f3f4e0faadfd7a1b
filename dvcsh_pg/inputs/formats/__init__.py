"""A reader for each file format. `dvcsh_pg.files` chooses among them."""
