"""Runs a module."""

from collections.abc import Mapping, Sized
from typing import Any

from hloviz.api.inputs import expect
from hloviz_core.analysis.devices import device_counts
from hloviz_core.errors import HloError
from hloviz_core.ir import Module


def evaluate(module: Module, arguments: object = None) -> Any:
    """The result: an array, or nested tuples of arrays. Arguments default to seeded ones."""
    from hloviz.api.arguments import arguments_for
    from hloviz_core.interpret import inputs, machine

    expect(module, Module, "a Module")
    if arguments is None:
        return machine.evaluate(module)
    parameters = module.entry.parameters
    if isinstance(arguments, Sized) and not isinstance(arguments, str | Mapping):
        try:  # one value for each parameter, as they stand
            inputs.bind(parameters, list(arguments), device_counts(module).total)  # type: ignore[call-overload]
        except HloError:
            if len(arguments) == len(parameters) and any(p.shape.is_tuple for p in parameters):
                raise
        else:
            return machine.evaluate(module, list(arguments))  # type: ignore[call-overload]
    arrays = arguments_for(arguments, module)
    return machine.evaluate(module, inputs.arguments_from(arrays, parameters))
