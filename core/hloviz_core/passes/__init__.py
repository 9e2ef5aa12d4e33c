"""The passes, by XLA's names. Each is imported when first asked for."""

from collections.abc import Iterator, Mapping
from importlib import import_module

from hloviz_core.rewrite.rule import Pass

DEFAULT_PIPELINE = (
    "call-inliner,all-gather-to-collective-permute-simplifier,"
    "fix(tuple-simplifier,algsimp,constant_folding,cse,dce)"
)

_MODULES = {
    "algsimp": "algsimp",
    "all-gather-to-collective-permute-simplifier": "all_gather_to_permute",
    "call-inliner": "call_inliner",
    "constant_folding": "constant_folding",
    "cse": "cse",
    "dce": "dce",
    "layout_normalization": "layout_normalization",
    "reshape-decomposer": "reshape_decomposer",
    "tuple-simplifier": "tuple_simplifier",
}
"""Each module holds its pass under the module's own name, in capitals."""


class _Passes(Mapping[str, Pass]):
    def __getitem__(self, name: str) -> Pass:
        module = _MODULES[name]
        found: Pass = getattr(import_module(f"{__name__}.{module}"), module.upper())
        return found

    def __contains__(self, name: object) -> bool:
        return name in _MODULES

    def __iter__(self) -> Iterator[str]:
        return iter(_MODULES)

    def __len__(self) -> int:
        return len(_MODULES)


PASSES: Mapping[str, Pass] = _Passes()
