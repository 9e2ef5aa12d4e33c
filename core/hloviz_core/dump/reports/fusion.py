"""The record that XLA's GPU compiler keeps of each decision in its priority-fusion pass."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from hloviz_core.dump.catalogue import DumpedModule
from hloviz_core.dump.storage import StoredFile, report_text
from hloviz_core.errors import HloError
from hloviz_core.ir.syntax import unquote
from hloviz_core.ir.walk import reached
from hloviz_core.words import counted, listed

RECORDED_PASS = "priority-fusion"
NO_REASONS = "XLA's reasons for its fusions are not known"
RECORD_ENDING = "priority_fusion_dump.txt"

_ENTRY = re.compile(
    r"^  (fusion|update_priority|producer_ineligible) \{\n((?:    .*\n)*)  \}", re.M
)
_PIECE_BYTES = 1 << 20
_TICK = 1e-4  # µs; less than XLA's clock can tell apart, and more than the rounding of its text
_FIELD = re.compile(r"    (?!consumer_names)(\w+): (.*)")
_CONSUMER = re.compile(r'consumer_names: "(.*)"')  # a constant may have thousands


class FusionEstimate(NamedTuple):
    """XLA's estimated run times of a producer and all its users, in microseconds."""

    consumers: tuple[str, ...]
    us_fused: float
    us_unfused: float

    def __str__(self) -> str:
        return f"{self.us_fused:.4g} µs fused, {self.us_unfused:.4g} µs unfused"


class FusionDecision(NamedTuple):
    """One producer that XLA fused into one consumer."""

    fusion: str  # the result, which is the consumer if that was a fusion already
    producer: str
    consumer: str
    estimate: FusionEstimate | None  # None for constants, which XLA always fuses

    @property
    def saving(self) -> float:
        """The microseconds that XLA expected to gain."""
        return self.estimate.us_unfused - self.estimate.us_fused if self.estimate else 0

    def __str__(self) -> str:
        estimate = f" ({self.estimate})" if self.estimate else ""
        return f"fused {self.producer} into {self.consumer}{estimate}"


@dataclass
class FusionRecord:
    """Names are those that instructions have just before and just after the pass."""

    decisions: list[FusionDecision] = field(default_factory=list)
    verdicts: dict[str, FusionEstimate | str] = field(default_factory=dict)
    """By producer, XLA's last word on it: an estimate, or its reason to refuse."""
    _by_fusion: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))

    def decisions_in(self, fusion: str) -> list[FusionDecision]:
        """The decisions that built a fusion, and the fusions merged into it, in XLA's order."""

        def parts(name: str) -> list[str]:
            decisions = [self.decisions[i] for i in self._by_fusion.get(name, ())]
            return [part for each in decisions for part in (each.producer, each.consumer)]

        places = (i for name in reached([fusion], parts) for i in self._by_fusion.get(name, ()))
        return [self.decisions[i] for i in sorted(places)]

    def refusal(self, producer: str) -> str | None:
        """XLA's last word on a producer that it left unfused; None if it recorded nothing."""
        verdict = self.verdicts.get(producer)
        if not isinstance(verdict, FusionEstimate):
            return verdict
        text = f"with its users {listed(verdict.consumers)}, XLA estimated {verdict}"
        into = [each.consumer for each in self.decisions if each.producer == producer]
        return text + (f", and fused a copy of it into {listed(into)}" if into else "")

    def describe(self, added: Iterable[str]) -> tuple[str, str] | None:
        """A title and a reason for the step that adds these names, if one is a recorded fusion."""
        fusion = next((name for name in added if name in self._by_fusion), None)
        if fusion is None:
            return None
        decisions = self.decisions_in(fusion)
        first = next(each for each in decisions if each.fusion == fusion)
        ordered = [each.producer for each in sorted(decisions, key=lambda each: -each.saving)]
        producers = list(dict.fromkeys(n for n in ordered if n not in self._by_fusion)) or ordered
        best = max(decisions, key=lambda each: each.saving)
        count = counted(len(decisions), "decision")
        return f"fuse {listed(producers, 2)} into {first.consumer}", f"XLA recorded {count}: {best}"


def fusion_record(module: DumpedModule) -> FusionRecord:
    file = record_file(module)
    return read_fusion_record(file.name, file.read())


def record_file(module: DumpedModule) -> StoredFile:
    if (file := module.report(RECORD_ENDING)) is None:
        raise HloError(f"the dump has no {RECORD_ENDING} for {module.name}")
    return file


def read_fusion_record(name: str, content: bytes) -> FusionRecord:
    # The module is the last field, so a file without it was cut off.
    end = content.find(b"hlo_module_before_fusion:")
    if end < 0:
        raise HloError(f"{name} is damaged")
    reader, start = _RecordReader(), 0
    while start < end:  # in pieces, since its lines take several times its size
        stop = content.find(b"fusion_steps {", start + _PIECE_BYTES, end)
        text = report_text(content[start : (start := end if stop < 0 else stop)])
        try:
            for kind, body in (entries := _ENTRY.findall(text)):
                reader.add(kind, body)
        except (KeyError, ValueError):
            raise HloError(f"{name} is damaged") from None
        if len(entries) < text.count("fusion_steps {\n"):
            raise HloError(f"{name} is damaged")
    return reader.record


class _RecordReader:
    """Follows XLA's queue of producers, since that decides what the times in an entry mean.

    Where a producer waits in the queue and one of its users has just been fused, XLA records only
    the change in its times. Any other entry has the whole times.
    """

    def __init__(self) -> None:
        self.record = FusionRecord()
        self._queued: dict[str, FusionEstimate] = {}
        self._last_producer = ""
        self._just_fused: set[str] = set()  # the fusions that the last producer went into

    def add(self, kind: str, body: str) -> None:
        record, fields = self.record, {key: unquote(value) for key, value in _FIELD.findall(body)}
        producer = fields["producer_name"]
        queued = self._queued.pop(producer, None)
        if kind == "producer_ineligible":
            record.verdicts[producer] = fields.get("reason", "")
        elif kind == "update_priority":
            consumers = tuple(_CONSUMER.findall(body))
            fused, unfused = (float(fields.get(key, 0)) for key in ("us_fused", "us_unfused"))
            if queued and not self._just_fused.isdisjoint(consumers):
                fused, unfused = fused + queued.us_fused, unfused + queued.us_unfused
            record.verdicts[producer] = total = FusionEstimate(consumers, fused, unfused)
            if fused <= unfused + _TICK:
                self._queued[producer] = total
        else:
            self._add_decision(fields["fusion_name"], producer, fields["consumer_name"])

    def _add_decision(self, fusion: str, producer: str, consumer: str) -> None:
        if producer != self._last_producer:
            self._last_producer, self._just_fused = producer, set()
        self._just_fused.add(fusion)
        record, last = self.record, self.record.verdicts.get(producer)
        estimate = last if isinstance(last, FusionEstimate) else None
        record._by_fusion[fusion].append(len(record.decisions))
        record.decisions.append(FusionDecision(fusion, producer, consumer, estimate))
