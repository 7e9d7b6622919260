"""Settings checked by pydantic, with errors that name the setting as a user writes it."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ValidationError, WrapValidator

from penchant.errors import InputError, suggest

# A setting that may be given as null. It is filled in from the data before any code reads it.
type Automatic[Value] = Annotated[Value, WrapValidator(lambda value, check: None if value is None else check(value))]


def overridden(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults with the given values. A group such as `columns` keeps the defaults of the keys that it omits."""
    return {**defaults} | {
        key: defaults[key] | value if isinstance(defaults.get(key), dict) and isinstance(value, dict) else value
        for key, value in given.items()
    }


def checked[Settings: BaseModel](kind: type[Settings], values: Any, prefix: str) -> Settings:
    """The settings, or an `InputError` that names the first bad one, with a prefix such as "model."."""
    try:
        return kind.model_validate(values)
    except ValidationError as failure:
        error = failure.errors()[0]
    path, fields = [], kind.model_fields
    for step in map(str, error["loc"]):
        path.append(step)
        group = fields[step].annotation if step in fields else None
        if not (isinstance(group, type) and issubclass(group, BaseModel)):
            break
        fields = group.model_fields
    name = (prefix + ".".join(path)).rstrip(".")
    if error["type"] == "extra_forbidden":
        raise InputError(f"There is no setting {name}. {suggest(path[-1], fields)}")
    if error["type"] == "missing":
        raise InputError(f"{name} must be set.")
    reason = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    raise InputError(f"{name}={error['input']} is not valid: {reason}{'' if reason.endswith('?') else '.'}")
