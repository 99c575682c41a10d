"""The request model's inputs, described as the fields of the page's form."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from xpool.schema.option import Option, Section
from xpool.schema.request import OPTIONS, STEP_OPTIONS
from xpool.schema.step import GRIDS, MOST_STEPS
from xpool.schema.syntax import DATA, STEP, SWITCH


def inputs_script() -> str:
    """The module that the page imports as inputs.js."""
    fields = {one["name"]: one for one in _fields()}
    constants = {
        "SECTIONS": list(Section),
        "FIELDS": fields,
        "GRIDS": GRIDS,
        "MOST_STEPS": MOST_STEPS,
    }
    return "".join(f"export const {key} = {json.dumps(one)};\n" for key, one in constants.items())


def _fields() -> Iterator[dict[str, Any]]:
    for name, option in OPTIONS.items():
        place = {"only": option.only, "ofStep": name in STEP_OPTIONS}
        if option.syntax is not STEP:
            yield _field(name, option) | place
        for role, part in option.parts.items():
            yield _field(f"{name}_{role}", part) | place | {"role": role, "partOf": name}


def _field(name: str, option: Option) -> dict[str, Any]:
    is_switch = option.syntax is SWITCH
    usual = "" if option.default in (None, {}) else str(option.default)
    placeholder = option.placeholder or usual or ("Automatic" if option.unset else "")
    choices = [{"value": str(key), **asdict(one)} for key, one in option.choices.items()]
    if choices and not usual:
        choices.insert(0, {"value": "", "label": placeholder, "only": []})
    return {
        "name": name,
        "section": option.section,
        "label": option.help.removesuffix(".") if is_switch else option.label,
        "hint": "" if is_switch else option.hint(option.syntax.as_text or ""),
        "reader": option.syntax.page_reader,
        "isData": option.syntax is DATA,
        "default": option.default if is_switch else usual,
        "placeholder": placeholder,
        "initial": option.initial,
        "examples": option.examples,
        "choices": choices,
    }
