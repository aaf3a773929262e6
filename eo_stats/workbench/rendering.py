"""Pages in French or English, and pictures for them."""

import base64
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np
from fastapi import Request
from fastapi.responses import HTMLResponse

from eo_stats.core.languages import LANGUAGES, file_in, pick
from eo_stats.pipeline.product import all_products
from eo_stats.publication import html, numbers
from eo_stats.publication.indicator_names import FLAGS, UNITS
from eo_stats.workbench import PREFIX
from eo_stats.workbench.permissions import CurrentUser

_WORDS = tomllib.loads(Path(__file__).with_name("words.toml").read_text(encoding="utf-8"))
_templates = html.environment(jinja2.PackageLoader(__package__), jinja2.Undefined)


def language_of(request: Request) -> str:
    """Return the language that was chosen, else the browser's."""
    asked = request.cookies.get("eo_stats_language") or request.headers.get("accept-language", "")
    return "fr" if asked.startswith("fr") else "en"


def words(request: Request) -> dict[str, str]:
    """Return the pages' words."""
    names = {product.key: product.presentation.subject.names for product in all_products()}
    # A share is written with its sign already.
    units = UNITS | {"ratio": ("", ""), "1/year": ("a year", "par an")}
    return {key: pick(pair, language_of(request)) for key, pair in (_WORDS | FLAGS | units | names).items()}


def offered(names: Iterable[str], language: str) -> list[str]:
    """Return the files to list: of a page that exists in both languages, only the reader's."""
    names = list(names)
    editions = {name: [file_in(name, own) for own in LANGUAGES] for name in names if name.endswith(".html")}
    others = {
        edition
        for name, files in editions.items()
        if set(files) <= set(names)
        for edition in files
        if edition != file_in(name, language)
    }
    return [name for name in names if name not in others]


def airflow_root(request: Request) -> str:
    """Return the path under which Airflow is served."""
    return request.scope["root_path"].removesuffix(PREFIX)


def page(current_user: CurrentUser, name: str, **values: Any) -> HTMLResponse:
    """Render a template."""
    language = language_of(current_user.request)

    def number(value: float | None, unit: str = "ha") -> str:
        return numbers.number(value, unit, language=language)

    common = {
        "current_user": current_user,
        "settings": current_user.workspace.settings,
        "t": words(current_user.request),
        "number": number,
        "offered": lambda names: offered(names, language),
    }
    common |= {"language": language, "side": LANGUAGES.index(language), "airflow": airflow_root(current_user.request)}
    return HTMLResponse(_templates.get_template(f"{name}.html").render(common | values, prefix=PREFIX, section=name))


def encoded(colours: np.ndarray) -> bytes:
    """Return RGBA bands as a PNG."""
    return cv2.imencode(".png", colours[[2, 1, 0, 3]].transpose(1, 2, 0), [cv2.IMWRITE_PNG_COMPRESSION, 1])[1].tobytes()


def inline(colours: np.ndarray) -> str:
    """Return RGBA bands as an image's address."""
    return "data:image/png;base64," + base64.b64encode(encoded(colours)).decode()
