def add_shard(*a):
    raise NotImplementedError
