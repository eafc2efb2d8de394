from corridor.setting_types import Section


class ConsoleSettings(Section):
    pass
