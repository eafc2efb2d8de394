from corridor.setting_types import Section


class MetricsSettings(Section):
    pass
