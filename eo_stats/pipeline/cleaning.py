"""Finding the intermediate files that nothing published, sampled or compared leads back to."""

import json
import posixpath
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from eo_stats.core import progress
from eo_stats.core.parallel import prefetch_map
from eo_stats.core.store import MANIFEST, VINTAGE, Store
from eo_stats.pipeline.product import Product

# With the products' own, only these are ever emptied: they are large, and a run can make them again.
_INTERMEDIATE = ("runs", "downloads")
_KEPT = ("published", "confidential", "samples", "comparisons")
# An output is a folder or a record named by a fingerprint, with all that is below it; or a vintage's folder.
_OUTPUT = re.compile(rf"published/\w+/[\d-]+/{VINTAGE}(?=/|$)|[^:]*?/[0-9a-f]{{20}}(?:\.json$|(?=/|$))")
# Other JSON files, such as those of a vintage, are not in the store's format.
_RECORD = re.compile(rf"/(?:v\d+\.json|[0-9a-f]{{20}}\.json|{re.escape(MANIFEST)})$")


def _output_of(key: str) -> str | None:
    found = _OUTPUT.match(key)
    return found[0] if found else None


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)


def _named_in(store: Store, key: str) -> set[str | None]:
    if key.startswith("downloads/"):  # pages of a layer, which name nothing here
        return set()
    try:
        texts = _texts(store.read(key) if _RECORD.search(key) else json.loads(store.read_bytes(key)))
    except ValueError:
        raise store.damaged(key) from None
    # The links of a catalogue are relative.
    folder = posixpath.dirname(key)
    keys = (posixpath.normpath(posixpath.join(folder, text)) if text.startswith(".") else text for text in texts)
    return set(map(_output_of, keys))


def unneeded(store: Store, products: Sequence[Product], days: float) -> dict[str, int]:
    """Return the files to remove, with their sizes. What is younger than some days stays, for the runs under way."""
    intermediate = {*_INTERMEDIATE, *(folder for product in products for folder in product.intermediate_folders)}
    kept = {*_KEPT, *(folder for product in products for folder in product.kept_folders)}
    files: dict[str, tuple[int, float]] = {}
    outputs = defaultdict(list)
    waiting = []
    for folder in sorted(intermediate | kept):
        progress.doing(f"Listing {folder}")
        files |= store.files(folder)
    for key in files:
        # The folder of a publication that was cut short is an output that no record names.
        if (output := _output_of(key)) and key.partition("/")[0] in (*intermediate, "published"):
            outputs[output].append(key)
        elif key.partition("/")[0] in kept:
            waiting.append(key)
    newest = time.time() - days * 86_400
    for output in [output for output, keys in outputs.items() if any(files[key][1] > newest for key in keys)]:
        waiting += outputs.pop(output)
    while records := [key for key in waiting if key.endswith(".json")]:
        progress.doing(f"Following {len(records):,} records")
        named = set().union(*prefetch_map(lambda key: _named_in(store, key), records, store.threads))
        waiting = [key for output in named if output for key in outputs.pop(output, [])]
    for output in [output for output in outputs if output.startswith("published/")]:
        # A vintage whose record was lost is not ours to finish off.
        if re.sub(r"-\w{6}$", ".json", output) not in files:
            del outputs[output]
    return {key: files[key][0] for keys in outputs.values() for key in keys}


def remove(store: Store, keys: list[str]) -> None:
    """Delete files. An output that is left half deleted counts as absent."""
    for number, _ in enumerate(prefetch_map(store.delete, keys, store.threads)):
        if number % 500 == 0:
            progress.doing(f"Removing: {number:,} of {len(keys):,}")
