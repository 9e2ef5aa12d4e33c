"""A step written as two texts, and its verdict."""

from hloviz_core.check.checker import Checker
from hloviz_core.history.split.editing import overwrite_module
from hloviz_core.ir import Editor
from hloviz_core.rewrite.rewrite import Rewrite
from support.rules import module_of

ADD = """add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}

"""


def marked(text):
    """Two texts from one: a line that starts with - is only before, and with + only after."""
    lines = [line.strip() for line in text.splitlines()]
    return tuple(
        "\n".join(line.removeprefix(own) for line in lines if not line.startswith(other))
        for own, other in ("-+", "+-")
    )


def step_of(text):
    """The module after, and a rewrite that leads to it. Instructions are matched by name."""
    module, target = (module_of(each) for each in marked(text))
    editor = Editor(module)
    overwrite_module(editor, target)
    return module, Rewrite("test", "", module.header.entry, editor.delta())


def verdict_on(text, inputs=None):
    return Checker(inputs).check(*step_of(text))
