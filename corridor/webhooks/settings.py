from corridor.setting_types import Section


class WebhookSettings(Section):
    pass
