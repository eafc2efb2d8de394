"""`corridor batch`"""

from corridor.cli.running import group

commands = group()
importing = group()
