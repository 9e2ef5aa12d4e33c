"""Pipelines: `call-inliner,fix(algsimp,dce)`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from hloviz_core.errors import HloError, did_you_mean
from hloviz_core.limits import MAX_NESTING
from hloviz_core.passes import DEFAULT_PIPELINE, PASSES
from hloviz_core.rewrite.rule import Pass

USER_PASS = "rules"
"""The name of the pass that holds the rules given with `--rules`."""


@dataclass(frozen=True)
class Pipeline:
    """Stages in order. `str` gives text that `parse_pipeline` reads."""

    stages: tuple[Pass | Pipeline, ...] = ()
    repeats: bool = False  # until a whole round changes nothing

    def __str__(self) -> str:
        text = ",".join(each.name if isinstance(each, Pass) else str(each) for each in self.stages)
        return f"fix({text})" if self.repeats else text

    @property
    def passes(self) -> list[Pass]:
        """The passes, each once, in the order that they first run."""
        found: dict[str, Pass] = {}
        for stage in self.stages:
            for each in [stage] if isinstance(stage, Pass) else stage.passes:
                found.setdefault(each.name, each)
        return list(found.values())


def parse_pipeline(text: str | None, user_rules: Pass | None = None) -> Pipeline:
    """Reads a pipeline's text.

    The user's rules run first, unless the text gives them a place as `rules`.

    With no text, it is the user's rules alone, or the default pipeline where there are none.
    """
    if text is None:
        text = USER_PASS if user_rules else DEFAULT_PIPELINE
    words = iter([*re.findall(r"[(),]|[^\s(),]+", text), ""])
    pipeline = Pipeline(_stages(words, text, user_rules, depth=0) if text.strip() else ())
    if user_rules and user_rules not in pipeline.passes:
        return Pipeline((user_rules, *pipeline.stages))
    return pipeline


def _stages(
    words: Iterator[str], text: str, user_rules: Pass | None, depth: int
) -> tuple[Pass | Pipeline, ...]:
    """Reads up to and with the closing bracket, or the end."""
    if depth > MAX_NESTING:
        raise HloError(f"a pipeline may nest fix(...) at most {MAX_NESTING} deep")
    stages: list[Pass | Pipeline] = []
    while True:
        word = next(words)
        if word in ("", "(", ")", ","):
            raise _malformed(text, "the name of a pass", word)
        if word == "fix":
            if (bracket := next(words)) != "(":
                raise _malformed(text, "( after fix", bracket)
            stages.append(Pipeline(_stages(words, text, user_rules, depth + 1), repeats=True))
        else:
            stages.append(pass_named(word, user_rules))
        if (word := next(words)) == (")" if depth else ""):
            return tuple(stages)
        if word != ",":
            raise _malformed(text, "a comma or )" if depth else "a comma", word)


def _malformed(text: str, expected: str, found: str) -> HloError:
    return HloError(
        f"cannot read the pipeline {text}: expected {expected}, but found {found or 'its end'}. "
        "Write one like call-inliner,fix(algsimp,dce)"
    )


def pass_named(name: str, user_rules: Pass | None) -> Pass:
    if name in PASSES:
        return PASSES[name]
    if name != USER_PASS:
        nearest = did_you_mean(name, PASSES)
        raise HloError(f"there is no pass {name}.{nearest} `hloviz passes` lists them all")
    if user_rules is None:
        raise HloError(f"the pass {USER_PASS} holds your own rules. Give them with --rules FILE.py")
    return user_rules
