"""How time and memory grow on modules of awkward shapes, at ten times the size."""

from collections.abc import Iterator
from pathlib import Path

from harness import HLOVIZ, SCRATCH, Row, process


def many_users(count: int) -> str:
    """Equal users of one value, which meet in one concatenate."""
    users = "".join(f"  u.{i} = f32[1] negate(x)\n" for i in range(count))
    names = ", ".join(f"u.{i}" for i in range(count))
    root = f"  ROOT all = f32[{count}] concatenate({names}), dimensions={{0}}\n"
    return f"ENTRY main {{\n  x = f32[1] parameter(0)\n{users}{root}}}\n"


def wide_tuple(count: int) -> str:
    """A tuple whose elements are each simplified."""
    elements = "".join(
        f"  x.{i} = f32[2] parameter({i})\n  e.{i} = f32[2] reshape(x.{i})\n" for i in range(count)
    )
    shapes, names = ", ".join(["f32[2]"] * count), ", ".join(f"e.{i}" for i in range(count))
    return f"ENTRY main {{\n{elements}  ROOT all = ({shapes}) tuple({names})\n}}\n"


def nested_calls(count: int) -> str:
    def computation(i: int) -> str:
        last = f"call(y.{i}), to_apply=f.{i - 1}" if i else f"abs(y.{i})"
        body = f"  x.{i} = f32[2] parameter(0)\n  y.{i} = f32[2] sine(x.{i})\n"
        return f"f.{i} {{\n{body}  ROOT last.{i} = f32[2] {last}\n}}\n"

    return "".join(map(computation, range(count - 1))) + "ENTRY " + computation(count - 1)


CASES = (
    ("users that meet in one concatenate", many_users, 20_000, ("opt", "bisect")),
    ("elements of one tuple", wide_tuple, 2_000, ("opt", "bisect")),
    ("nested calls", nested_calls, 1_000, ("opt", "blame", "bisect")),
)


def rows() -> Iterator[Row]:
    for what, make, count, commands in CASES:
        small, large = (_written(make(n), f"{make.__name__}-{n}") for n in (count // 10, count))
        for command in commands:
            few, many = (
                process([*HLOVIZ, command, path, *["x.0"] * (command == "blame")], repeats=1)
                for path in (small, large)
            )
            work, peer = f"`hloviz {command}`, {count:,} {what}", "a tenth as many"
            yield Row(work, many.seconds, peer, few.seconds, target=12)
            yield Row("Its memory", many.peak_megabytes, peer, few.peak_megabytes, "MB", 12)


def _written(text: str, name: str) -> Path:
    path = SCRATCH / f"{name}.hlo"
    path.write_text(f"HloModule m\n{text}")
    return path
