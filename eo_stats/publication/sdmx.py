"""The indicator table as SDMX-CSV 2.0, with its structure in SDMX-ML 2.1."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from pysdmx.io import write_sdmx as write_message
from pysdmx.io.format import Format
from pysdmx.model import Code, Codelist, Component, Components, Concept, ConceptScheme, DataType, ItemReference, Role
from pysdmx.model.dataflow import DataStructureDefinition

from eo_stats.core.csv_output import to_csv
from eo_stats.estimation.table import MODELLED, NOWCAST, PROVISIONAL, REFERENCE_MONTH, SUPPRESSED, TOTAL
from eo_stats.publication.draft import Draft
from eo_stats.publication.indicator_names import QUALITIES, QUOTES, Names
from eo_stats.publication.quoting import INDICATIVE, INTERVAL, NOTHING, QUOTE, with_quote

AGENCY = "EO_STATS"
STRUCTURE = "INDICATORS"
VERSION = "1.0"
CONCEPTS = "CONCEPTS"
_NUMBERS = {"OBS_VALUE": "value", "SE": "se", "CI_LOW": "ci_low", "CI_HIGH": "ci_high", "SAMPLE_SIZE": "n"}
_TEXTS = {"UNIT_MEASURE": "unit", "METHOD": "method", "BASE_PERIOD": "since", "DATA": "data"}
#: The codes in use of SDMX's CL_OBS_STATUS.
_STATUSES: dict[str, Names] = {
    "A": ("Normal value", "Valeur normale"),
    "E": ("Estimated value", "Valeur estimée"),
    "P": ("Provisional value", "Valeur provisoire"),
    "U": ("Low reliability", "Fiabilité faible"),
    "O": ("Missing value", "Valeur manquante"),
    "Q": ("Missing value; suppressed", "Valeur manquante, sous secret"),
}


def identifier(text: str) -> str:
    """Return a code in the characters that SDMX allows. Each other one becomes its number between two `$`."""
    return re.sub(
        r"[^A-Za-z0-9_]|^_", lambda found: f"${ord(found[0]):X}$", text.replace(">", "_to_").replace("|", "_by_")
    )


def write_sdmx(draft: Draft, data_path: Path, structure_path: Path) -> None:
    """Write the data and the structure that describes them."""
    table = with_quote(draft.table)
    status = _status(table)
    indicators = draft.subject.indicators
    # A group may have the same code as a class, and a région the same as a département.
    kind = table["indicator"].map(
        {name: "group_" if name.endswith("_group") else "use_" * (name == "use_area") for name in indicators}
    )
    category_names = (table["label_en"] + " / " + table["label_fr"]).mask(table["category"] == TOTAL, "Total")
    coded = {
        "REF_AREA": (table["level"] + "_" + table["territory"], table["territory_name"]),
        "INDICATOR": (table["indicator"], table["indicator"].map(_in_both_languages(indicators))),
        "CATEGORY": (kind + table["category"], category_names),
        "QUALITY": (table["quality"], table["quality"].map(_in_both_languages(QUALITIES))),
        "QUOTE": (table[QUOTE], table[QUOTE].map(_in_both_languages(QUOTES))),
        "OBS_STATUS": (status, status.map(_in_both_languages(_STATUSES))),
    }
    data = pd.DataFrame(
        {"STRUCTURE": "datastructure", "STRUCTURE_ID": f"{AGENCY}:{STRUCTURE}({VERSION})", "ACTION": "I"}, table.index
    )
    lists = {}
    for name, (codes, names) in coded.items():
        first = ~codes.duplicated()
        data[name] = codes.map({code: identifier(code) for code in codes[first]})
        items = [Code(id=code, name=label or code) for code, label in zip(data[name][first], names[first], strict=True)]
        lists[name] = Codelist(id=f"CL_{name}", name=name.title(), agency=AGENCY, version=VERSION, items=items)
    data.insert(6, "TIME_PERIOD", table["period"])
    data["CONF_STATUS"] = (table["quality"] == SUPPRESSED).map({True: "C", False: "F"})
    data = data.assign(**{name: table[column] for name, column in (_NUMBERS | _TEXTS).items()})
    data.insert(7, "OBS_VALUE", data.pop("OBS_VALUE"))
    # The columns of earlier releases keep their places.
    for name in ("QUOTE", "OBS_STATUS"):
        data[name] = data.pop(name)
    if REFERENCE_MONTH in table:
        data["REF_MONTH"] = table[REFERENCE_MONTH]
    data_path.write_bytes(to_csv(data))
    names_used = list(data.columns[3:])
    concepts = ConceptScheme(
        id=CONCEPTS,
        name="Concepts",
        agency=AGENCY,
        version=VERSION,
        items=[Concept(id=name, name=name) for name in names_used],
    )
    components = Components([_component(name, lists.get(name)) for name in names_used])
    structure = DataStructureDefinition(
        id=STRUCTURE, name=draft.title, agency=AGENCY, version=VERSION, components=components
    )
    structure_path.write_text(
        str(write_message([*lists.values(), concepts, structure], Format.STRUCTURE_SDMX_ML_2_1)), encoding="utf-8"
    )


def _status(table: pd.DataFrame) -> pd.Series:
    """Return each row's observation status, which tells software that knows only SDMX what `QUOTE` does."""
    quality = table["quality"]
    quote = table[QUOTE]
    cases = {
        "Q": quality == SUPPRESSED,
        "O": table["value"].isna(),
        "U": quote.isin([INTERVAL, NOTHING]),
        "P": quality == PROVISIONAL,
        "E": (quote == INDICATIVE) | quality.isin([MODELLED, NOWCAST]),
    }
    return pd.Series(np.select(list(cases.values()), list(cases), "A"), table.index)


def _in_both_languages(labels: Mapping[str, Names]) -> dict[str, str]:
    return {key: " / ".join(names) for key, names in labels.items()}


def _component(name: str, codes: Codelist | None) -> Component:
    dimension = name in ("REF_AREA", "INDICATOR", "CATEGORY", "TIME_PERIOD")
    role = Role.DIMENSION if dimension else Role.MEASURE if name == "OBS_VALUE" else Role.ATTRIBUTE
    dtype = DataType.PERIOD if name == "TIME_PERIOD" else DataType.DOUBLE if name in _NUMBERS else DataType.STRING
    return Component(
        id=name,
        required=dimension,
        role=role,
        concept=ItemReference("Concept", AGENCY, CONCEPTS, VERSION, name),
        local_dtype=None if codes else dtype,
        local_codes=codes,
        attachment_level="O" if role == Role.ATTRIBUTE else None,
    )
