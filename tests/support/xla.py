"""XLA as the judge of syntax. It aborts on some inputs, so it runs in a child process."""

import json
import re
import subprocess
import sys


def xla_prints(texts):
    """For each text, XLA's own print of it, or None where XLA refuses it or aborts."""
    texts, prints = list(texts), []
    while len(prints) < len(texts):
        request = json.dumps(texts[len(prints) :])
        child = subprocess.run(
            [sys.executable, "-P", __file__], input=request, capture_output=True, text=True
        )
        assert child.returncode <= 0, child.stderr
        prints += [json.loads(line) for line in child.stdout.splitlines()]
        if child.returncode:
            prints.append(None)
    return prints


def xla_print(text):
    (printed,) = xla_prints([text])
    assert printed is not None, f"XLA does not read:\n{text[:4000]}"
    return printed


if __name__ == "__main__":
    from jaxlib import _hlo

    options = _hlo.HloPrintOptions()
    for text in json.load(sys.stdin):
        # For {...}, or one number for a whole array, XLA would print gigabytes of its own making.
        options.print_large_constants = not re.search(r"\.\.\.|\d{3}\]\S* constant\([^{]", text)
        try:
            printed = _hlo.hlo_module_from_text(text).to_string(options)
        except RuntimeError:
            printed = None
        print(json.dumps(printed), flush=True)
