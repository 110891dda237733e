"""Templates, and pictures inside them."""

import base64
import io
import math
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from chondra.io.output import write_text


@cache
def _templates() -> Environment:
    loader = PackageLoader("chondra.report")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    templates.filters["figure"] = lambda value, digits: "n/a" if math.isnan(value) else f"{value:.{digits}f}"
    return templates


def write_page(template: str, path: Path, **values: Any) -> None:
    write_text(_templates().get_template(template).render(values), path)


def data_url(picture: Image.Image, kind: str) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, kind, quality=80)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
