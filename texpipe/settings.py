"""The base of all typed settings."""

import difflib
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from texpipe.errors import InputError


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
                if key not in cls.model_fields:
                    (nearest,) = difflib.get_close_matches(str(key).lower(), cls.model_fields, 1, cutoff=0)
                    raise ValueError(f"unknown key {key!r}; did you mean {nearest!r}?")
        return values

    @classmethod
    def checked(cls, values: Any) -> Self:
        """Validate `values`, reporting each fault on one line under its dotted key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            lines = []
            for fault in error.errors():
                key, message = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
                got = "" if isinstance(fault["input"], dict) else f" (got {fault['input']!r})"
                lines.append(f"Setting {key}: {message}{got}" if key else f"Settings: {message}")
            raise InputError("\n".join(lines)) from None
