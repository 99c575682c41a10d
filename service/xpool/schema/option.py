"""What the schema, the flags and the web page need to know of an input, besides its type."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal, Self, TypeAlias, get_args

from pydantic.fields import FieldInfo

from xpool.schema.syntax import Syntax

_Role: TypeAlias = Literal["source", "columns", "several", "per_variable", "per_dim"]


class Section(StrEnum):
    """The parts of the page's form, in order, with their titles."""

    MAIN = ""
    SUBSET = "Subset and mask"
    EDGES = "Edges and padding"
    VALUES = "Missing data and weights"
    OUTPUT = "Output"
    WORK = "Performance"


@dataclass(frozen=True)
class Choice:
    """One of an option's keywords, with its label and, unless all take it, its processes."""

    label: str
    only: tuple[str, ...] = ()


def choices_of(literal: Any, **labels: str) -> dict[Any, Choice]:
    return {one: Choice(labels.get(one, str(one))) for one in get_args(literal)}


@dataclass(frozen=True)
class Option:
    """The annotation of a field of the request model. The field's docstring is its help."""

    syntax: Syntax
    section: Section | None = Section.MAIN
    """None if the page places it by hand."""
    label: str = ""
    """By default, its name."""
    _: KW_ONLY
    only: tuple[str, ...] = ()
    """The processes that take it, unless all do."""
    required: bool = False
    choices: Mapping[Any, Choice] = field(default_factory=dict)
    placeholder: str = ""
    initial: str = ""
    """What a new form has in its field."""
    examples: Mapping[str, str] = field(default_factory=dict)
    """Texts that the page fills in at a click, by their titles."""
    parts: Mapping[_Role, "Option"] = field(default_factory=dict)
    """Further fields on the page, which join its value. A ``source`` is also a flag."""
    help: str = ""
    """The field's docstring is put before it."""
    default: Any = None
    unset: str = ""
    """What happens without it: the words after "Default:" in the field's docstring."""

    def completed(self, name: str, info: FieldInfo) -> Self:
        """With what the field itself says."""
        text, _, unset = " ".join(str(info.description).split()).partition(" Default: ")
        return replace(
            self,
            label=self.label or name.capitalize(),
            help=f"{text} {self.help}".strip(),
            default=None if info.is_required() else info.default,
            unset=unset,
        )

    def keywords(self, process: str = "") -> list[Any]:
        return [key for key, one in self.choices.items() if not process or takes(process, one)]

    def hint(self, accepted: str) -> str:
        """The help, with the accepted values at the end of its first sentence."""
        first, dot, rest = self.help.removesuffix(".").partition(". ")
        return f"{first}{accepted and ': '}{accepted}{dot}{rest}."

    def describe(self, process: str = "", *, typed: bool = False) -> str:
        """Likewise, for JSON or typed text, with the process's keywords and with the default."""
        as_text = self.syntax.as_text
        accepted = as_text if typed and as_text is not None else self.syntax.as_json
        text = self.hint(accepted.replace("{choices}", ", ".join(map(str, self.keywords(process)))))
        default = self.unset or (self.default is not None and f"{self.default}.".lower())
        return f"{text} Default: {default}" if default else text


def takes(process: str, one: Option | Choice) -> bool:
    return not one.only or process in one.only
