"""The pixels whose class differs between two vintages' maps."""

from itertools import permutations

import numpy as np
from odc.geo.geobox import GeoBox

from eo_stats.core.errors import InputError, listing
from eo_stats.core.periods import Month
from eo_stats.earth.geo.cogs import Band
from eo_stats.earth.geo.grid import offset_in, paste
from eo_stats.earth.maps.layers import Entry, Layer, windows
from eo_stats.earth.maps.tile_layers import VintageTiles
from eo_stats.publication.captions import Captions
from eo_stats.publication.vintages import Vintage, Vintages

_UNCHANGED = 0
_NODATA = 2**16 - 1
_MOST_CLASSES = 254
_NOTE = (
    "Mapped change, not an estimate. An error in either map shows as a change, and such errors are commoner than "
    "real change: quote the published flows.",
    "Changement cartographié, et non une estimation. Une erreur de l'une des deux cartes y paraît comme un "
    "changement, et ces erreurs sont plus fréquentes que les vrais changements : citer les flux publiés.",
)
_OTHER_MODEL = (
    "The two maps were made by different models, whose disagreements also show as change.",
    "Les deux cartes viennent de modèles différents, dont les désaccords paraissent aussi comme des changements.",
)


def _earlier_vintage(vintage: Vintage, since: Month | None) -> Vintage:
    """Return the current vintage of the month asked for, else of the one that flows start from, else of the last."""
    vintages = Vintages(vintage.store, vintage.product)
    before = [month for month in vintages.periods() if month < vintage.period]
    if not before:
        raise InputError(f"No month before {vintage.period} is published, so it has no change. Run an earlier one.")
    if since is not None and since not in before:
        raise InputError(
            f"{since} is not a published month before {vintage.period}. Choose among: {listing(before, 24)}."
        )
    measured = [month for month in before if str(month) == vintage.lineage.get("since")]
    return vintages.get(since or max(measured or before))


def _require_comparable(earlier: VintageTiles, later: VintageTiles) -> None:
    both = f"The maps of {earlier.vintage.period} and {later.vintage.period}"
    remedy = f"Choose another month to start from, or run {earlier.vintage.period} again."
    if earlier.plan.grid != later.plan.grid:
        raise InputError(f"{both} differ in their CRS, resolution or size of tiles. {remedy}")
    first, second = ({own["code"] for own in side.vintage.lineage["classes"]} for side in (earlier, later))
    if first != second:
        raise InputError(f"{both} do not share the classes {listing(sorted(first ^ second))}. {remedy}")
    if len(second) > _MOST_CLASSES:
        raise InputError(
            f"{both} have {len(second)} classes; a map of change holds {_MOST_CLASSES}. Export each month."
        )


def change_layer(tiles: VintageTiles, say: Captions, since: Month | None) -> Layer:
    """Return each changed pixel's two classes as one value, in the colour of the later class."""
    earlier = VintageTiles(tiles.workspace, _earlier_vintage(tiles.vintage, since))
    _require_comparable(earlier, tiles)
    classes = tiles.vintage.lineage["classes"]
    # 2111 reads as 21 to 11. Longer values would not fit, and give way to their ranks.
    short = max(own["value"] for own in classes) < 100
    numbers = {own["code"]: own["value"] if short else rank for rank, own in enumerate(classes, 1)}
    base = 100 if len(classes) < 100 or short else _MOST_CLASSES + 1

    def numbered(side: VintageTiles, tile: str, box: GeoBox) -> np.ndarray:
        # By code, since a class's value may have changed between the two.
        values = {own["value"]: numbers[own["code"]] for own in side.vintage.lineage["classes"]}
        whole = np.full((1, *box.shape), _NODATA, np.uint16)
        # An outline that has been corrected since cuts the tiles elsewhere.
        if tile in side.plan.tiles:
            for window in windows(side.plan.grid.box(side.plan.tiles[tile]), box):
                paste(side.classes(tile, window, values, _NODATA), whole, *offset_in(window, box))
        return whole

    def read(tile: str, box: GeoBox) -> np.ndarray:
        before = numbered(earlier, tile, box)
        after = numbered(tiles, tile, box)
        values = before * base + after
        values[before == after] = _UNCHANGED
        values[(before == _NODATA) | (after == _NODATA)] = _NODATA
        return values

    legend = [
        Entry(
            numbers[first["code"]] * base + numbers[second["code"]],
            f"{say.label(first)} → {say.label(second)}",
            second["colour"],
            f"{first['code']}>{second['code']}",
        )
        for first, second in permutations(classes, 2)
    ]
    legend.append(Entry(_UNCHANGED, say(("No mapped change", "Aucun changement cartographié")), "#f4f4f2"))
    models = [side.vintage.lineage["model"] for side in (earlier, tiles)]
    same_model = len({(model["label"], model["run_id"]) for model in models}) == 1
    title = ("mapped change since {month}, not an estimate", "changement cartographié depuis {month}, non estimé")
    return Layer(
        tiles.plan,
        [Band(say(("mapped change, not an estimate", "changement cartographié, et non une estimation")))],
        "uint16",
        _NODATA,
        read,
        say(title, month=say.month(earlier.vintage.period)),
        say(_NOTE) if same_model else f"{say(_NOTE)} {say(_OTHER_MODEL)}",
        sorted(legend, key=lambda entry: entry.value),
        lists_all=False,
        details={
            "since": str(earlier.vintage.period),
            "since_vintage": str(earlier.vintage.number),
            "since_model": models[0]["label"],
        },
    )
