"""Why rules fired, or did not."""

import html
from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Explanation:
    """It prints as `cantab explain` would, and a notebook shows it with its timelines."""

    text: str
    html: str
    """One self-contained page."""

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        # The page has styles of its own, which must not reach the notebook.
        style = "width: 100%; height: 42rem; border: 0; resize: vertical"
        return f'<iframe sandbox title="Explanation" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'
