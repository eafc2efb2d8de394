"""The treasury's own business: its moves, stray money, channels and repairs."""
