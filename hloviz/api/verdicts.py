"""Checks the steps of a history on the inputs that the user gives."""

from collections.abc import Mapping

from hloviz.api.arrays.arguments import arguments_for
from hloviz_core.history.timeline import History
from hloviz_core.history.verdicts import StepChecker
from hloviz_core.interpret.arrays import Array


def step_checker(history: History, inputs: object) -> StepChecker:
    """A checker on the user's inputs, if any. Raises `HloError` where they do not fit."""
    return StepChecker(history, step_inputs(history, inputs))


def step_inputs(history: History, inputs: object) -> Mapping[str, Array] | None:
    return None if inputs is None else arguments_for(inputs, history.source.initial, history)
