"""What the package publishes is listed and described."""

import importlib
import inspect
import pkgutil

import pytest

import smolith

MODULES = [each.name for each in pkgutil.iter_modules(smolith.__path__) if each.name[0] != "_"]


@pytest.mark.parametrize("name", MODULES)
def test_a_module_lists_what_it_defines_and_each_name_has_a_docstring(name):
    module = pytest.importorskip(f"smolith.{name}")
    own = {key for key, each in vars(module).items() if getattr(each, "__module__", None) == module.__name__}
    assert {key for key in own if key[0] != "_"} <= set(module.__all__)
    for key in module.__all__:
        thing = getattr(module, key)
        if inspect.isclass(thing) or inspect.isfunction(thing):
            # A dataclass without a docstring gets its signature as one.
            assert thing.__doc__ and not thing.__doc__.startswith(f"{thing.__name__}("), key


def test_every_name_at_the_top_is_in_a_modules_list():
    modules = [importlib.import_module(f"smolith.{name}") for name in MODULES if name != "temporal"]
    assert set(smolith.__all__) <= {name for module in modules for name in module.__all__}
