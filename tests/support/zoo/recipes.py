"""The table of recipes, which the modules of the families fill."""

from collections.abc import Callable
from typing import NamedTuple

from .templates import FromTrl


class Recipe(NamedTuple):
    template: FromTrl | str
    make: Callable


RECIPES: dict[str, Recipe] = {}


def recipe(model_type, template):
    """Register a function that returns a processor, and the settings that `tiny_config` cannot work out alone."""

    def register(make):
        RECIPES[model_type] = Recipe(template, make)
        return make

    return register
