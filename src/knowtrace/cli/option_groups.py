"""Options that several commands share, declared once as a `TypedDict` of `Annotated[type, help]`."""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Annotated, Any, get_args, get_type_hints, is_typeddict

import typer


def spread_groups(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command one option for each key of each of its `TypedDict` parameters.

    The parameter then receives the options that the user gave, and no others.
    """
    signature = inspect.signature(command)
    groups = {
        p.name: _options(p.annotation) for p in signature.parameters.values() if is_typeddict(p.annotation)
    }
    parameters = [
        p.replace(kind=p.KEYWORD_ONLY) for p in signature.parameters.values() if p.name not in groups
    ]
    parameters += [option for options in groups.values() for option in options]

    @wraps(command)
    def run(**arguments: Any) -> Any:
        for name, options in groups.items():
            values = {option.name: arguments.pop(option.name) for option in options}
            arguments[name] = {key: value for key, value in values.items() if value is not None}
        return command(**arguments)

    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


@cache
def _options(group: type) -> list[inspect.Parameter]:
    options = []
    for name, hint in get_type_hints(group, include_extras=True).items():
        kind, option = get_args(hint)
        if isinstance(option, str):
            option = typer.Option(help=option)
        if kind is object:  # A table, which here can only be a file.
            kind = Path | None
        annotation = Annotated[kind, option]  # type: ignore[valid-type]
        options.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        )
    return options
