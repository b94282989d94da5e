"""Puts a page together: one file, which may run its own scripts and nothing else, and may load nothing."""

import base64
import hashlib
import html
import re
from functools import cache
from pathlib import Path

import jinja2
import msgspec
from markupsafe import Markup

from ..._version import __version__
from ...analysis.units import count, duration, flop_rate, size
from ..as_json import with_strings
from ..gpu_words import kernel_tables, memory_parts
from ..model_words import cost_name
from ..privacy import command_line
from ..startup_words import build_name, cache_outcome, nature, waterfall
from ..summary import LABELS, gain_of, place_name, share
from ..text import plain
from .layers import both_passes, layer_tree, shapes
from .speed import how_many, memory_figures, speed_figures

_HERE = Path(__file__).parent
FRAME_HEIGHT = 760


def render(template: str, **values: object) -> bytes:
    script = '"use strict";\n' + "".join((_HERE / name).read_text("utf-8") for name in ("chart.js", "page.js"))
    page = _environment().get_template(template)
    return page.render(
        **values,
        version=__version__,
        style=Markup((_HERE / "page.css").read_text("utf-8")),
        script=Markup(script),
        allowed_scripts=Markup(_digest(script.encode())),
    ).encode()


def framed(page: str) -> str:
    """For a notebook: the page in a sandbox, where it shares neither styles nor scripts with its host."""
    style = f"width:100%;height:{FRAME_HEIGHT}px;border:1px solid #8884;border-radius:8px;resize:vertical"
    return (
        f'<iframe title="unstall report" sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'
    )


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: plain(value) if type(value) is str else value,
    )
    environment.filters |= {"duration": duration, "share": share, "counted": count, "place": place_name}
    environment.filters |= {"command": command_line, "prose": _prose, "json": _json, "label": LABELS.get}
    environment.filters |= {
        "gain": gain_of,
        "waterfall": waterfall,
        "nature": nature,
        "build_name": build_name,
        "cache_outcome": cache_outcome,
    }
    by_own_name = cost_name, size, how_many, flop_rate, speed_figures, both_passes, layer_tree, shapes
    of_a_gpu = kernel_tables, memory_parts, memory_figures
    environment.filters |= {function.__name__: function for function in (*by_own_name, *of_a_gpu)}
    return environment


def _digest(script: bytes) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script).digest()).decode()}'"


def _prose(text: str) -> Markup:
    """A rule's sentences, with what stands between backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", html.escape(plain(text))))


def _json(value: object) -> str:
    return msgspec.json.encode(with_strings(value, plain)).decode()
