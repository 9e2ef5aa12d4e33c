"""Makes the README's pictures from the product itself. It needs the test extra, for real dumps.

Usage: python assets/make.py
"""

import asyncio
import os
import re
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

ASSETS = Path(__file__).resolve().parent
sys.path.insert(0, str(ASSETS.parent / "tests"))

from hloviz.api.inputs import Input  # noqa: E402
from hloviz.cli.explore import subject_of  # noqa: E402
from hloviz.examples import tour  # noqa: E402
from support.dumps import PROGRAMS, real_dump  # noqa: E402
from support.explorer import User, exploring  # noqa: E402

SIZE = (132, 38)
FONTS = "'DejaVu Sans Mono', Menlo, Consolas, monospace"


async def save(user: User, name: str, title: str) -> None:
    await user.await_survey()
    await user.pilot.pause()
    svg = user.app.export_screenshot(title=title, simplify=True)
    svg = re.sub(r"\s*@font-face \{.*?\}|\s*<!--.*?-->", "", svg, flags=re.DOTALL)
    svg = svg.replace("Fira Code, monospace", FONTS).replace("&#160;", " ")
    svg = svg.replace("font-size: 20px", "font-size: 20.26px")  # so that these fonts fill a cell
    svg = svg.replace("<text ", '<text xml:space="preserve" ')
    (ASSETS / name).write_text(re.sub(r"terminal-\d+", "t", svg), encoding="utf-8")


async def from_the_tour() -> None:
    history = tour()
    numbers = {step.rewrite.rule: step.number for step in history}
    async with exploring(history, SIZE) as user:
        await user.enter("g", str(numbers["normalize_unary"]))
        await user.press("e")
        shutil.move(next(Path().glob("tour-step-*.svg")), ASSETS / "step.svg")
        await user.enter("g", str(numbers["slice_of_all_gather"]))
        await save(user, "explorer.svg", "hloviz")
        await user.enter("/", "my_values")
        await user.press("w")
        await save(user, "why.svg", "Why did the rule not fire?")


async def from_real_dumps() -> None:
    def opened(program: str):
        shutil.copy(PROGRAMS / f"{program}.py", ".")  # for the lines of source
        return exploring(subject_of(Input(str(real_dump(program)))), SIZE)

    async with opened("attention") as user:
        await user.await_survey()
        await user.press(">")
        await user.enter("/", "opcode:copy")
        await user.press("B")
        await save(user, "blame.svg", "Which pass made this copy?")
    async with opened("int8_square") as user:
        await user.press("c", "e")
        await save(user, "bisect.svg", "Which rewrite changed the result?")


def main() -> None:
    os.environ["JAX_HLO_SOURCE_FILE_CANONICALIZATION_REGEX"] = ".*/"  # names, not paths
    for setting in ("NO_COLOR", "COLORFGBG"):
        os.environ.pop(setting, None)
    with TemporaryDirectory() as scratch, chdir(scratch):
        asyncio.run(from_the_tour())
        asyncio.run(from_real_dumps())


if __name__ == "__main__":
    main()
