"""Whole programs as JAX compiles them, against what JAX itself returns."""

import pickle
import subprocess
import sys
from pathlib import Path

from support.values import assert_same, our_results


def test_programs_give_what_jax_gives(tmp_path):
    program, saved = Path(__file__).with_name("jax_programs.py"), tmp_path / "cases"
    subprocess.run([sys.executable, program, saved], check=True, timeout=300)
    cases = pickle.loads(saved.read_bytes())
    assert "bitcast(" in cases["optimised"][0]
    for name, (text, arguments, results) in cases.items():
        assert_same(our_results(text, arguments), results, ulps=100, note=name)
