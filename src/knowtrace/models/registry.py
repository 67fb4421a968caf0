"""Models by name, and from files."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any

from polars.exceptions import PolarsError

from knowtrace.errors import ForeignOptionError, InputError
from knowtrace.files import is_file
from knowtrace.models import model_file
from knowtrace.models.base import Model
from knowtrace.models.names import MODEL_NAMES, MODELS
from knowtrace.wording import listing, suggestion


def make_model(name: str, **options: Any) -> Model:
    """An unfitted model, by its command-line name."""
    if name not in MODELS:
        raise InputError(
            f"There is no model {name!r}.{suggestion(name, MODEL_NAMES)} "
            f"The models are {listing(MODEL_NAMES)}."
        )
    module, class_name, implied = MODELS[name]
    kind: type[Model] = getattr(import_module(f"knowtrace.models.{module}"), class_name)
    return kind(**{**implied, **options})


def names_a_file(word: str) -> bool:
    """Whether a word stands for a saved model, and not for a model's name, perhaps with options."""
    return word not in MODEL_NAMES and (is_file(word) or (" -" not in word and bool(Path(word).suffix)))


def takes(name: str, option: str, value: object) -> bool:
    """Whether a model has an option, be the value good or bad."""
    try:
        make_model(name, **{option: value})
    except InputError as error:
        return not isinstance(error, ForeignOptionError)
    return True


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model that `Model.save` wrote."""
    contents = model_file.read(path)
    try:
        return make_model(contents.model, **contents.options).restored(contents)
    except (InputError, LookupError, TypeError, PolarsError) as error:
        # The checksum was right, so the file is as it was written.
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{path} holds a model that this release cannot build ({cause}). "
            "It may be from a newer version of knowtrace: upgrade to open it."
        ) from error
