"""Files among a person's fields. A caller gives one as a `data:` URI in base64."""

import re
from base64 import b64decode
from collections.abc import Mapping
from mimetypes import guess_extension

import aiohttp

_FILE = re.compile(r"data:([\w.+-]+/[\w.+-]+);base64,([A-Za-z0-9+/]+={0,2})", re.ASCII)


def is_file(value: str) -> bool:
    found = _FILE.fullmatch(value)
    return found is not None and len(found[2]) % 4 == 0


def multipart(fields: Mapping[str, str]) -> aiohttp.MultipartWriter:
    """Files go last, as SEP-12 demands."""
    form = aiohttp.MultipartWriter("form-data")
    for name, value in sorted(fields.items(), key=lambda each: is_file(each[1])):
        if is_file(value):
            kind, content = value.removeprefix("data:").split(";base64,")
            part = form.append(b64decode(content), {"Content-Type": kind})
            part.set_content_disposition(
                "form-data", name=name, filename=name + (guess_extension(kind) or "")
            )
        else:
            form.append(value).set_content_disposition("form-data", name=name)
    return form
