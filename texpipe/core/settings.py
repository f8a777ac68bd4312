"""The base of all typed settings."""

import difflib
from collections.abc import Collection
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, PositiveInt, ValidationError, model_validator

from texpipe.core.errors import InputError


def check_choice(value: object, choices: Collection[str], kind: str) -> None:
    if value not in choices:
        (nearest,) = difflib.get_close_matches(str(value).lower(), choices, 1, cutoff=0)
        raise ValueError(f"unknown {kind} {value!r}; did you mean {nearest!r}?")


def one_of(choices: Collection[str]) -> AfterValidator:
    """Marks a string as one of a registry's names."""

    def check(name: str) -> str:
        check_choice(name, choices, "name")
        return name

    return AfterValidator(check)


def _check_odd(number: int) -> int:
    if number % 2 == 0:
        raise ValueError("must be odd")
    return number


Odd = Annotated[PositiveInt, AfterValidator(_check_odd)]


class Settings(BaseModel):
    """Immutable, and answers an unknown key with the nearest valid one."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        if values is None:  # A YAML section with all its keys commented out.
            return {}
        if isinstance(values, dict):
            for key in values:
                check_choice(key, cls.model_fields, "key")
        return values

    @classmethod
    def checked(cls, values: Any) -> Self:
        """Validate `values`, reporting each fault on one line under its dotted key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            lines = []
            # A list whose only item is wrong is also reported as too short.
            for fault in (each for each in error.errors() if each["type"] != "too_short" or not each["input"]):
                key, message = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
                got = "" if isinstance(fault["input"], dict) else f" (got {fault['input']!r})"
                lines.append(f"Setting {key}: {message}{got}" if key else f"Settings: {message}")
            raise InputError("\n".join(lines)) from None
