"""An anchor built on django-polaris. It runs in Polaris's environment, and imports nothing of Corridor's.

Polaris answers every request and matches every payment. What it leaves to an operator is here: prices, whom
to accept, and the bank. The recipient's last name decides what happens:

    Refuse   the order is refused
    Fail     the bank rejects the transfer, after the order was funded
    Papers   a tax_id is needed before an order is taken
    Late     a birth_date is needed once the order is funded
"""
