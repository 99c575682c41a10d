"""Naming a file's variables, and choosing among them by level type and by name."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from xpool.errors import listed
from xpool.formats.grib.fields import Field, Product
from xpool_kernels import PoolingError


def choose(
    fields: Sequence[Field], group: str | None, wanted: Collection[str]
) -> dict[str, list[Field]]:
    """The fields of each variable to read. A wanted name may be a coordinate's, or no one's."""
    groups = _by_level_type(fields)
    if (group := (group or "").strip("/")) and group not in groups:
        raise PoolingError(
            f"it has no group {group!r}. Its level types are {_choices(groups)}.", option="group"
        )
    chosen = {}
    for name in wanted:
        having = [level_type for level_type, variables in groups.items() if name in variables]
        if group in having or len(having) == 1:
            chosen[name] = groups[group if group in having else having[0]][name]
        elif having:
            raise PoolingError(
                f"it has {name!r} on several level types. Set group to one of {listed(having)}.",
                option="group",
            )
    if not chosen and not group and len(groups) > 1:
        raise PoolingError(
            "it mixes level types. Set group to one, or variables to some of their names: "
            f"{_choices(groups)}.",
            option="group",
        )
    return chosen or groups[group or next(iter(groups))]


def _by_level_type(fields: Sequence[Field]) -> dict[str, dict[str, list[Field]]]:
    namesakes = defaultdict(list)
    for product in dict.fromkeys(field.product for field in fields):
        namesakes[product.level_type, product.name].append(product)
    names = {one: name for products in namesakes.values() for one, name in _names(products).items()}
    groups: dict[str, dict[str, list[Field]]] = defaultdict(dict)
    for field in fields:
        groups[field.product.level_type].setdefault(names[field.product], []).append(field)
    return groups


def _names(products: Sequence[Product]) -> dict[Product, str]:
    """Where one name stands for several quantities, each adds what tells it apart."""
    keys = dict.fromkeys(key for one in products for key in one.qualifiers)
    differing = [key for key in keys if len({one.qualifiers.get(key) for one in products}) > 1]
    layers = {(one.level, one.bottom) for one in products if one.bottom is not None}
    share_tops = len({top for top, _ in layers}) < len(layers)

    def name(one: Product) -> str:
        marks = [*map(one.qualifiers.get, differing), *[one.level, one.bottom] * share_tops]
        return "_".join(
            [one.name, *(_word(mark) for mark in marks if mark not in (None, "instant"))]
        )

    return {one: name(one) for one in products}


def _word(mark: object) -> str:
    return f"{mark:g}" if isinstance(mark, float) else str(mark)


def _choices(groups: Mapping[str, Iterable[str]]) -> str:
    return "; ".join(f"{level_type!r} with {listed(names)}" for level_type, names in groups.items())
