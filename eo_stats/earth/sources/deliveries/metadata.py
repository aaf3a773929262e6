"""The numbers in a product's XML metadata."""

from xml.etree import ElementTree

from eo_stats.core.access import Access
from eo_stats.core.errors import InputError


def read_xml(href: str, access: Access) -> ElementTree.Element:
    """Parse a product's XML metadata, or raise an InputError if it is not well formed."""
    try:
        return ElementTree.fromstring(access.read_bytes(href))
    except ElementTree.ParseError as error:
        raise InputError(f"{href} is not whole XML ({error}). Download or unpack the product again.") from None


def numbers_in(metadata: ElementTree.Element | None, tag: str) -> set[float]:
    """Return the distinct numbers in the elements named `tag`, in any namespace; none without metadata.

    Raises:
        InputError: If one of those elements holds no number.
    """
    texts = [] if metadata is None else [element.text or "" for element in metadata.findall(f".//{{*}}{tag}")]
    try:
        return {float(text) for text in texts}
    except ValueError:
        raise InputError(f"A product's metadata has {texts[0]!r} for {tag}. Download the product again.") from None
