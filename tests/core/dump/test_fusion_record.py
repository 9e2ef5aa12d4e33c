from hloviz_core.dump import Dump
from hloviz_core.dump.reports.fusion import fusion_record
from support.dumps import written_dump


def entry(kind, **fields):
    body = "".join(f"    {key}: {value}\n" for key, value in fields.items())
    return f"fusion_steps {{\n  {kind} {{\n{body}  }}\n}}\n"


def test_the_last_word_on_a_producer_is_a_reason_or_an_estimate(tmp_path):
    def estimate(producer, fused):
        return entry(
            "update_priority",
            producer_name=producer,
            consumer_names='"u"',
            us_fused=fused,
            us_unfused=2,
        )

    record = [
        estimate('"a"', 1),
        entry("producer_ineligible", producer_name='"a"', reason='"too large"'),
        estimate('"b"', 3),
        estimate('"c"', 1),
        entry("fusion", fusion_name='"f"', producer_name='"c"', consumer_name='"u"'),
        'hlo_module_before_fusion: ""\n',
    ]
    texts = {
        "before_optimizations": "ENTRY e {\np = f32[] parameter(0)\n}",
        "priority_fusion_dump": "".join(record),
    }
    found = fusion_record(Dump(written_dump(tmp_path, texts)).find())
    assert list(map(found.refusal, "abcd")) == [
        "too large",
        "with its users u, XLA estimated 3 µs fused, 2 µs unfused",
        "with its users u, XLA estimated 1 µs fused, 2 µs unfused, and fused a copy of it into u",
        None,
    ]
    assert found.describe(["f"])[0] == "fuse c into u"
