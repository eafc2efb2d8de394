"""A bank account for each request, so that an anchor has yet to ask its recipient for anything."""

from itertools import cycle


def clabe(number):
    digits = f"723123{number:011}"
    return {"account": digits + _check_digit(digits, (3, 7, 1))}


def nuban(number):
    return {"account": f"{number:09}" + _check_digit(f"011{number:09}", (3, 7, 3)), "bank_code": "011"}


def iban(number):
    digits = f"37040044{number:010}"
    return {"account": f"DE{98 - int(digits + '131400') % 97:02}{digits}"}  # D is 13, and E is 14.


def _check_digit(digits, weights):
    return str(-sum(int(digit) * weight for digit, weight in zip(digits, cycle(weights))) % 10)
