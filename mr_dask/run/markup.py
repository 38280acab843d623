"""Pieces of HTML for a notebook.

Styles are inline, since Jupyter removes style sheets from a notebook that is not trusted. Colours
are translucent and text keeps the page's own, so that one markup serves light and dark themes.
"""

from collections.abc import Iterable, Sequence
from html import escape

BLUE, ORANGE, GREEN, PURPLE, RED, TEAL, GREY = (
    "66,133,244",
    "240,150,20",
    "52,168,83",
    "170,90,220",
    "230,70,70",
    "20,180,190",
    "128,128,128",
)
STAGE_COLOURS = {"map": BLUE, "combine": TEAL, "shuffle": ORANGE, "reduce": GREEN}
MONO = "font-family:monospace;white-space:pre-wrap;overflow-wrap:anywhere;"
FAINT = "opacity:0.7;"
ARROW = "\N{RIGHTWARDS ARROW}"


class Html(str):
    """Markup. Any other string that is given to `tag` is text, and is escaped."""


def tag(name: str, *content: str, style: str = "", **attributes: object) -> Html:
    """
    >>> tag("p", "<b>x</b>", tag("i", "y"))
    '<p>&lt;b&gt;x&lt;/b&gt;<i>y</i></p>'
    """
    given = {**attributes, "style": style}
    opening = "".join(f' {key}="{escape(str(value))}"' for key, value in given.items() if value)
    inner = "".join(piece if isinstance(piece, Html) else escape(piece) for piece in content)
    return Html(f"<{name}{opening}>{inner}</{name}>")


def div(*content: str, style: str = "") -> Html:
    return tag("div", *content, style=style)


def page(*content: str) -> str:
    # Without these classes, MathJax would typeset whatever stands between two dollar signs.
    classes = {"class": "tex2jax_ignore mathjax_ignore"}
    return str(tag("div", *content, style="font-size:13px;line-height:1.5;", **classes))


def tint(colour: str, strength: float = 0.14) -> str:
    return f"background-color:rgba({colour},{strength});"


def box(colour: str, *content: str, style: str = "") -> Html:
    edge = f"border:1px solid rgba({colour},0.6);border-radius:6px;padding:4px 8px;"
    return div(*content, style=edge + tint(colour, 0.1) + style)


def row(*content: str, gap: int = 8, align: str = "flex-start") -> Html:
    style = f"display:flex;flex-wrap:wrap;gap:{gap}px;align-items:{align};margin:6px 0;"
    return div(*content, style=style)


def remark(colour: str, *content: str) -> Html:
    edge = f"border-left:3px solid rgb({colour});padding:4px 10px;margin:6px 0;"
    return div(*content, style=edge + tint(colour, 0.1))


def code(text: str) -> Html:
    return tag("span", text, style=MONO)


def bar(share: float, colour: str) -> Html:
    size = f"height:9px;margin-top:5px;border-radius:2px;width:{max(1, round(80 * share))}px;"
    return div(style=size + tint(colour, 0.8))


def table(rows: Iterable[Sequence[str]], aligns: str, title: str = "") -> Html:
    """`aligns` has an "l" or an "r" for each column."""

    def cell(content: str, align: str) -> Html:
        side = "left" if align == "l" else "right"
        style = f"text-align:{side};padding:1px 6px;border:none;vertical-align:top;"
        return tag("td", content, style=style)

    # Jupyter's stripes would cover the tint of a box around the table.
    clear = "background-color:transparent;"
    lines = (tag("tr", *map(cell, cells, aligns), style=clear) for cells in rows)
    body = tag("table", *lines, style="margin:0;font-size:12px;table-layout:auto;")
    return div(div(title, style="font-weight:bold;padding:0 6px;"), body)
