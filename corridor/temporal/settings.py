from corridor.setting_types import Section


class TemporalSettings(Section):
    pass
