"""The numbers in a product's XML metadata."""

import math
from contextlib import suppress
from xml.etree import ElementTree

from eo_stats.core.access import Access
from eo_stats.core.errors import InputError


def read_xml(href: str, access: Access) -> ElementTree.Element:
    """Parse a product's XML metadata, or raise an InputError if it is not well formed."""
    content = access.read_bytes(href)
    try:
        return ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # the last two for its declared encoding
        raise InputError(f"{href} is not whole XML ({error}). Download or unpack the product again.") from None


def numbers_in(metadata: ElementTree.Element | None, tag: str) -> set[float]:
    """Return the distinct numbers in the elements named `tag`, in any namespace; none without metadata.

    Raises:
        InputError: If one of those elements holds no number.
    """
    texts = [] if metadata is None else [element.text or "" for element in metadata.findall(f".//{{*}}{tag}")]
    return {_number(text, tag) for text in texts}


def _number(text: str, tag: str) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    raise InputError(f"A product's metadata has {text!r} for {tag}. Download the product again.")
