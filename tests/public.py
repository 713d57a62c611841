"""What programs can be written against: signatures, keyword options, settings and flags."""

import dataclasses
import inspect

import foxhunt
from foxhunt.cli import app
from foxhunt.config import OPTIONS, Config


def parameters(function):
    """Each parameter's kind and default, in order."""
    return {
        name: [given.kind.name, None if given.default is given.empty else repr(given.default)]
        for name, given in inspect.signature(function).parameters.items()
    }


def members(kind):
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    return sorted({*fields, *(name for name in vars(kind) if not name.startswith("_"))})


def interface():
    things = {name: getattr(foxhunt, name) for name in foxhunt.__all__}
    errors = {name: kind for name, kind in things.items() if inspect.isclass(kind) and issubclass(kind, Exception)}
    calls = {name: thing for name, thing in things.items() if callable(thing) and name not in errors}
    classes = {name: kind for name, kind in calls.items() if inspect.isclass(kind)}
    classes["load()"] = type(foxhunt.load(foxhunt.simulate(rows=50)))
    for name, kind in classes.items():
        methods = {member: getattr(kind, member, None) for member in members(kind)}
        calls |= {f"{name}.{member}": method for member, method in methods.items() if inspect.isfunction(method)}
    tables = Config().model_dump()
    return {
        "signatures": {name: parameters(call) for name, call in calls.items()},
        "names": {
            "foxhunt": sorted(things),
            "options": sorted(OPTIONS),
            "settings": sorted(tables),
            **{f"[{name}]": sorted(table) for name, table in tables.items() if isinstance(table, dict)},
            **{name: members(kind) for name, kind in classes.items()},
            **{f"{name} is": [base.__name__ for base in kind.__mro__] for name, kind in errors.items()},
            **{f"foxhunt {name}": flags(name) for name in app if not name.startswith("-")},
        },
    }


def flags(command):
    arguments = app[command].assemble_argument_collection(default_parameter=app.default_parameter)
    arguments = [argument for argument in arguments if argument.show]
    names = [name for argument in arguments for name in argument.names]
    return sorted({*names, *(f"{a.name}={choice}" for a in arguments for choice in a.get_choices() or ())})
