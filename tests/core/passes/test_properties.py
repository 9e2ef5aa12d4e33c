"""What holds for every pass on seeded random modules."""

import re
from random import Random

import numpy as np
import pytest

from hloviz_core.errors import HloError
from hloviz_core.interpret.machine import evaluate
from hloviz_core.ir.graph import build_graph
from hloviz_core.passes import DEFAULT_PIPELINE
from hloviz_core.read import parse
from hloviz_core.rewrite.why import why
from support.random_modules import random_module, random_text
from support.rules import run, timeline_of

LAYOUTS = "reshape-decomposer,layout_normalization"
PIPELINES = pytest.mark.parametrize(
    "pipeline", [DEFAULT_PIPELINE, f"{LAYOUTS},{DEFAULT_PIPELINE}"], ids=["default", "layouts"]
)


def module_for(seed):
    return random_module(seed, size=15, layouts=seed % 3 > 0)


def state(module):
    parts = {
        name: (c.header, c.instructions.copy(), c.ranks.copy())
        for name, c in module.computations.items()
    }
    return module.header, parts


def assert_graphs_match(module):
    for computation in module.computations.values():
        kept, fresh = computation.graph, build_graph(computation.instructions.values())
        assert dict(kept.nodes(data=True)) == dict(fresh.nodes(data=True))
        assert set(kept.edges(keys=True)) == set(fresh.edges(keys=True))


@PIPELINES
@pytest.mark.parametrize("seed", range(8))
def test_back_undoes_forward_and_the_graph_follows(pipeline, seed):
    timeline = timeline_of(pipeline, module_for(seed))
    states = [state(timeline.module)]
    for _ in timeline:
        states.append(state(timeline.module))
        assert_graphs_match(timeline.module)
    assert len(states) > 1
    for position in [*np.random.default_rng(seed).integers(len(states), size=8), 0]:
        timeline.seek(position)
        assert state(timeline.module) == states[position]
        assert_graphs_match(timeline.module)


@PIPELINES
@pytest.mark.parametrize(
    "seeds", [range(12), pytest.param(range(12, 400), marks=pytest.mark.exhaustive)]
)
def test_every_step_verifies_and_the_results_are_kept(pipeline, seeds):
    for seed in seeds:
        module = module_for(seed)
        after = run(pipeline, module).module
        for found, expected in zip(evaluate(after), evaluate(module), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4, err_msg=f"{seed=}")


@pytest.mark.parametrize("seed", range(10))
def test_normalized_opcodes_end_in_descending_layouts(seed):
    module = run(LAYOUTS, random_module(seed, size=15)).module
    left = {each.opcode for each in module.entry if not each.shape.has_default_layout}
    assert not left & {
        "abs",
        "add",
        "broadcast",
        "compare",
        "concatenate",
        "copy",
        "pad",
        "reshape",
        "reverse",
        "transpose",
    }


@pytest.mark.parametrize("seed", range(6))
def test_why_agrees_with_the_driver(seed):
    timeline = timeline_of(DEFAULT_PIPELINE, module_for(seed))
    passes = timeline.history.source.pipeline.passes

    def firing(computation, name):
        found = why(timeline.module, computation, name, passes)
        return [
            (a.pass_.name, a.rule.name, a.reason) for a in found if a.fires and not a.preceded_by
        ]

    for step in timeline.history:
        rewrite = step.rewrite
        assert (step.pass_name, rewrite.rule, rewrite.reason) in firing(
            rewrite.computation, rewrite.subject
        )
        timeline.forward()
    for home, each in timeline.module.walk():
        assert not firing(home.name, each.name)


def damaged(seed):
    """A fragment with lines cut out, or a module with operands, shapes or attributes mixed up."""
    random, text = Random(seed), random_text(seed, size=15, layouts=seed % 4 > 1)
    lines = text[text.index("ENTRY") :].splitlines()[1:-1]
    if seed % 2:
        return "\n".join(line for line in lines if random.random() < 0.8)
    for _ in range(4):
        pattern = random.choice(
            [
                r"(?<=\()[a-z-]+\.\d+",
                r"(?<== )\w+\[\S*",
                r"(?<=dimensions=)\S+\}",
                r"(?<= )[a-z-]+(?=\()",
            ]
        )
        if places := list(re.finditer(pattern, text)):
            place, other = random.choices(places, k=2)
            text = text[: place.start()] + other[0] + text[place.end() :]
    return text


@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(60, 1500), marks=pytest.mark.exhaustive)]
)
def test_fragments_and_invalid_modules_run_to_the_end(seeds):
    steps = 0
    for seed in seeds:
        try:
            module = parse(damaged(seed))
        except HloError:
            continue
        for pipeline in (DEFAULT_PIPELINE, LAYOUTS):
            steps += len(list(timeline_of(pipeline, module)))
    assert steps > len(seeds)
