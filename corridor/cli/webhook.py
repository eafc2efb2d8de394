"""`corridor webhook`"""

from corridor.cli.running import group

commands = group()
events = group()
