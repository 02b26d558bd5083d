"""The examples of the manual and of the docstrings are true."""

import doctest
import re
from pathlib import Path

import cantab

PAGE = Path(__file__).parents[2] / "docs" / "python.md"


def test_the_page() -> None:
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", PAGE.read_text(), flags=re.DOTALL))
    test = doctest.DocTestParser().get_doctest(examples, {}, PAGE.name, str(PAGE), 0)
    results = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(test)
    assert results.attempted > 0
    assert results.failed == 0


def test_the_package() -> None:
    assert doctest.testmod(cantab) == (0, 4)
