"""Loads the modules that register rules, so that adding an operation touches one file."""

import importlib
import pkgutil
from types import ModuleType


def load_modules(*packages: ModuleType) -> None:
    for package in packages:
        for module in pkgutil.iter_modules(package.__path__):
            importlib.import_module(f"{package.__name__}.{module.name}")
