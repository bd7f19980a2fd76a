"""The examples of the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def examples(page: str) -> str:
    """The page's Python blocks, as one program."""
    return "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL))
