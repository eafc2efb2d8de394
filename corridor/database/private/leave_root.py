"""A script for root on Linux: `leave_root.py UID PROGRAM [ARGUMENT...]` runs the program as that user.

Of root's powers the program keeps one, CAP_DAC_OVERRIDE, which passes file permissions. Its data and its
binaries can then stay behind folders that only root may enter, closed to every other process of that user.
"""

import ctypes
import os
import sys

# From <linux/capability.h>, <linux/prctl.h> and <linux/securebits.h>.
CAPABILITY_VERSION_3 = 0x20080522
CAP_DAC_OVERRIDE = 1
PR_SET_SECUREBITS = 28
PR_SET_NO_NEW_PRIVS = 38
PR_CAP_AMBIENT = 47
PR_CAP_AMBIENT_RAISE = 2
SECBIT_NO_SETUID_FIXUP = 4


def become(uid: int) -> None:
    # Otherwise setuid() would clear the capability, and access() would ignore it.
    _prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP)
    os.setgroups([])
    os.setgid(uid)
    os.setuid(uid)
    header = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0)
    effective = permitted = inheritable = 1 << CAP_DAC_OVERRIDE
    _call("capset", header, (ctypes.c_uint32 * 6)(effective, permitted, inheritable))
    # Only an ambient capability survives exec().
    _prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_DAC_OVERRIDE)
    _prctl(PR_SET_NO_NEW_PRIVS, 1)


def _prctl(option: int, first: int, second: int = 0) -> None:
    _call("prctl", *map(ctypes.c_ulong, (option, first, second, 0, 0)))


def _call(function: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(f"{function}: {os.strerror(ctypes.get_errno())}")


if __name__ == "__main__":
    try:
        become(int(sys.argv[1]))
    except (OSError, AttributeError) as error:  # Only Linux has these functions.
        sys.exit(f"root cannot switch to another user here ({error}): run Corridor as a plain user")
    os.execv(sys.argv[2], sys.argv[2:])
