"""INSEE codes of départements and communes."""

import re

from eo_stats.core.errors import InputError

_CODE = re.compile(r"(0[1-9]|1\d|2[1-9AB]|[3-8]\d|9[0-5])(\d{3})?|97[12346](\d\d)?")


def territory_code(text: str) -> str:
    """Return a département's or a commune's code, with the leading zero that spreadsheets drop.

    Raises:
        InputError: If the text is not such a code.
    """
    code = text.strip().upper()
    code = f"0{code}" if code.isdigit() and len(code) in (1, 4) else code
    if not _CODE.fullmatch(code):
        raise InputError(
            f"'{text}' is neither a file nor an INSEE code. Give a département (26, 2A, 976), "
            "a commune (26362), or a file of polygons."
        )
    return code
