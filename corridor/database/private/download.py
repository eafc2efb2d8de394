"""A script: `download.py SPEC PREFIX` installs a package from conda-forge, with all that it needs."""

import asyncio
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from rattler import Gateway, VirtualPackage, install, solve


async def download(spec: str, prefix: Path) -> None:
    prefix.mkdir(exist_ok=True)
    # Inside the prefix, so that what an interrupted run leaves behind is cleared along with it.
    with TemporaryDirectory(dir=prefix, ignore_cleanup_errors=True) as downloads:
        gateway = Gateway(cache_dir=Path(downloads, "index"))
        records = await solve(["conda-forge"], [spec], gateway, virtual_packages=VirtualPackage.detect())
        await install(records, prefix, cache_dir=Path(downloads, "packages"), show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(download(sys.argv[1], Path(sys.argv[2])))
    except Exception as error:  # rattler's errors have no common base.
        sys.exit("error: " + " ".join(str(error).split()))
    # rattler's threads can crash an interpreter that is shutting down.
    os._exit(0)
