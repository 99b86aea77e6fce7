"""A report's first screen and its figures, as a notebook shows them."""

import base64
import html
import re
from dataclasses import dataclass, field

# A report with no summary element has its first screen before its menu.
FIRST_SCREEN = re.compile(r'.*?<header id="summary".*?</header>|.*?(?=<nav|<h2|\Z)', re.DOTALL)
# The rest of the report is not there for a link to lead to.
NO_LINKS = "<style>nav { display: none } a { pointer-events: none }</style>"
FIT_HEIGHT = "this.style.height = (this.contentDocument.documentElement.offsetHeight || 720) + 2 + 'px'"


def first_screen(report: str) -> str:
    """In a frame, so that the report's styles and the notebook's stay apart. The frame runs no script."""
    page = html.escape(FIRST_SCREEN.findall(report)[0] + NO_LINKS)
    return (
        f'<iframe title="Summary of the report" sandbox="allow-same-origin" onload="{FIT_HEIGHT}" '
        f'style="width: 100%; height: 720px; border: 0" srcdoc="{page}"></iframe>'
    )


@dataclass(frozen=True)
class SavedFigure:
    name: str
    svg: bytes = field(repr=False)

    def _repr_html_(self) -> str:
        """As an image, because the style sheet inside an inline SVG would apply to the whole notebook."""
        source = f"data:image/svg+xml;base64,{base64.b64encode(self.svg).decode()}"
        return f'<img alt="{html.escape(self.name)}" src="{source}">'
