"""Composite-event detection: pattern rules over dicts, files and data frames.

>>> import cantab
>>> rules = cantab.Rules("rule Twice by door { match Knock{2} within 5s }")
>>> knocks = [{"type": "Knock", "time": time, "door": "front"} for time in (100, 103)]
>>> [detection["door"] for detection in rules.detect(knocks)]
['front']
"""

from ._engine import Engine
from ._errors import CantabWarning, Diagnostic, Error, EventError, FileError, InternalError, RuleError, UsageError
from ._explanation import Explanation
from ._rules import Rules

__all__ = [
    "CantabWarning",
    "Diagnostic",
    "Engine",
    "Error",
    "EventError",
    "Explanation",
    "FileError",
    "InternalError",
    "RuleError",
    "Rules",
    "UsageError",
]
