"""A trained model and its file. The layers that users build models from are in `dvcsh_pg.layers`."""
