"""Disclosure control of a vintage that a release up to 0.3.0 published without any."""

from collections.abc import Callable, Mapping

from eo_stats.earth.disclosure.protection import Protection
from eo_stats.earth.geo.stored_features import read_features
from eo_stats.earth.views.geopackages import published_zones
from eo_stats.publication.masking import PRIMARY, SUPPRESSION, hidden_count, masked
from eo_stats.publication.presentation import Presentation
from eo_stats.publication.reissues import Reissues
from eo_stats.publication.vintages import Vintage


def withdraw_unchecked(
    vintage: Vintage, presentation: Presentation, keys: Mapping[str, str], protection_of: Callable[..., Protection]
) -> str:
    """Publish a vintage again with what may be public, and say what was done.

    Args:
        vintage: One that is `due`.
        presentation: Its product's.
        keys: Those of the features that its figures are made of.
        protection_of: Gives its protection, from its zones and those features.
    """
    store = vintage.store
    reissues = Reissues(store, presentation)
    if not vintage.is_whole():
        reissues.withdraw_files(vintage, None, None)
        return f"it is damaged, so what is left of it is now in confidential/. Run {vintage.period} again."
    table = vintage.table(confidential=True)
    layers = (
        {name: read_features(store, key) for name, key in keys.items()} if all(map(store.has, keys.values())) else {}
    )
    protection = protection_of(published_zones(vintage), layers)
    if not layers:
        reissues.withdraw_files(vintage, table.assign(**{SUPPRESSION: PRIMARY}), protection.metadata(checked=False))
        return f"its detections are gone, so it cannot be checked and is all hidden. Run {vintage.period} again."
    protected = protection.protect(table, vintage)
    protected.withdraw_exposing(presentation)
    withdrawn = reissues.withdraw_files(vintage, protected.table, protected.metadata)
    public = masked(protected.table)
    return (
        f"{hidden_count(public):,} of its {len(public):,} figures are hidden. "
        f"The original files are in {store.href(str(withdrawn.confidential_key))}"
    )
