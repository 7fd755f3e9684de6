"""Finds the function that an output's `transform` names."""

import hashlib
import importlib
import inspect
import sys
import sysconfig
import traceback
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import cast

from bridge.errors import ConfigError
from bridge.hooks import Hook

_LONGEST_MESSAGE = 300
_OURS = str(Path(__file__).parents[1])
_LIBRARIES = (_OURS, "<", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))


@cache
def load_hook(transform: str, folder: Path) -> Hook:
    """Imports the module from `folder`, or failing that from the installed packages. It is imported once."""
    module_name, _, name = transform.partition(":")
    try:
        module = importlib.import_module(_import_name(module_name, folder.absolute()))
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise _unloadable(transform, folder, error) from None
    hook = getattr(module, name, None)
    if not callable(hook):
        own = [
            found
            for found, function in vars(module).items()
            if inspect.isfunction(function) and function.__module__ == module.__name__
        ]
        raise ConfigError(
            f"The hook {transform} cannot be loaded: {module.__file__ or module_name} has no function {name}.",
            f"Define it, or name one of these in `transform`: {', '.join(own)}." if own else "Define it.",
        )
    if inspect.iscoroutinefunction(hook) or inspect.isasyncgenfunction(hook) or not _takes_one(hook):
        raise ConfigError(
            f"The hook {transform} must be a plain function of one argument.",
            f"Write it as `def {name}(change):`.",
        )
    return cast(Hook, hook)


def describe_failure(error: BaseException) -> str:
    """The exception and the last line of the user's own code that it passed, in place of a traceback."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    try:
        message = str(error)
    except Exception:
        message = ""
    if isinstance(error, SyntaxError) and error.filename and not error.filename.startswith("<"):
        places.append((error.filename, error.lineno))
        message = error.msg
    # An installed hook has no line outside the libraries. Its own is then the first that is not the bridge's.
    own = [place for place in places if not place[0].startswith(_LIBRARIES)][-1:] or [
        place
        for place in places
        if not place[0].startswith((_OURS, "<", sysconfig.get_path("stdlib") + "/importlib"))
    ]
    where = f" at {own[0][0]}, line {own[0][1]}" if own else ""
    message = " ".join(message[:_LONGEST_MESSAGE].split()).rstrip(".")
    return f"{type(error).__name__}{where}{': ' if message else ''}{message}"


def _import_name(module_name: str, folder: Path) -> str:
    if PathFinder.find_spec(module_name.partition(".")[0], [str(folder)]) is None:
        return module_name
    # Under a package of its own, a file such as `email.py` neither hides Python's module nor is hidden by it.
    package = "walbridge_hooks_" + hashlib.sha256(bytes(folder)).hexdigest()[:8]
    if package not in sys.modules:
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[package] = module_from_spec(spec)
        # So that the hook can import the files beside it.
        sys.path.append(str(folder))
    return f"{package}.{module_name}"


def _unloadable(transform: str, folder: Path, error: BaseException) -> ConfigError:
    module_name = transform.partition(":")[0]
    missing = (error.name or "") if isinstance(error, ModuleNotFoundError) else ""
    missing = missing.partition(".")[2] if missing.startswith("walbridge_hooks_") else missing
    if missing and f"{module_name}.".startswith(f"{missing}."):
        file = folder.absolute() / f"{module_name.removesuffix('.py').replace('.', '/')}.py"
        if module_name.endswith(".py"):
            return ConfigError(f"The hook {transform} names a file, not a module.", "Leave out `.py`.")
        return ConfigError(
            f"The hook {transform} cannot be loaded: there is no {file}, and no such module is installed.",
            "Put the file there, or correct `transform` or `transform_folder`.",
        )
    return ConfigError(
        f"The hook {transform} cannot be loaded: {describe_failure(error)}.",
        "Install that package where the bridge runs." if missing else "Correct the file.",
    )


def _takes_one(hook: Hook) -> bool:
    try:
        inspect.signature(hook).bind(None)
    except TypeError:
        return False
    except ValueError:
        # A compiled function may have no signature to check.
        return True
    return True
