import gc

gc.set_threshold(100_000)  # As the `corridor` command does. Set here, it covers the imports too.
