import pytest

from hloviz_core.analysis.devices import device_counts
from hloviz_core.read import parse

GLOBAL = "channel_id=1, use_global_device_ids=true"


@pytest.mark.parametrize(
    ("header", "root", "expected"),
    [
        ("", "f32[2] negate(x)", (1, 1)),
        (", replica_count=2, num_partitions=4", "f32[2] negate(x)", (2, 4)),
        ("", "f32[2] collective-permute(x), source_target_pairs={{0,2}}", (3, 1)),
        ("", "f32[2] collective-permute(x), channel_id=1, source_target_pairs={{3,0}}", (1, 4)),
        (
            ", num_partitions=2",
            "f32[2] collective-permute(x), channel_id=1, source_target_pairs={{3,0}}",
            (1, 2),
        ),
        ("", "f32[8] all-gather(x), dimensions={0}, replica_groups={}", (4, 1)),
        ("", "f32[8] all-gather(x), dimensions={0}, channel_id=1, replica_groups={{0,1}}", (2, 2)),
        ("", "(f32[2], f32[6]) all-gather-start(x), dimensions={0}, channel_id=1", (1, 3)),
        ("", "(f32[2], f32[2]) all-to-all(x, x)", (2, 1)),
        ("", "((f32[2], f32[2]), (f32[2], f32[2])) all-to-all-start(x, x)", (2, 1)),
        ("", "((f32[2]), f32[1]) reduce-scatter-start(x), dimensions={0}, to_apply=sum", (2, 1)),
        (
            "",
            f"f32[4] all-gather(x), dimensions={{0}}, {GLOBAL}, replica_groups=[50000000,2]<=[100000000]",
            (1, 10**8),
        ),
        (
            ", replica_count=2",
            f"f32[4] all-gather(x), dimensions={{0}}, {GLOBAL}, replica_groups=[4,2]<=[8]",
            (2, 4),
        ),
        (
            ", num_partitions=2",
            f"f32[4] all-gather(x), dimensions={{0}}, {GLOBAL}, replica_groups=[4,2]<=[8]",
            (4, 2),
        ),
    ],
)
def test_the_header_decides_and_the_collectives_fill_in(header, root, expected):
    module = parse(
        f"HloModule m{header}\nENTRY main {{ x = f32[2] parameter(0)\nROOT r = {root} }}"
    )
    assert device_counts(module) == expected
