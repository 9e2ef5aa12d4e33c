"""Attributes as values, read from their text when asked for."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from hloviz_core.ir import dimensions as d
from hloviz_core.ir.attributes import Attributes
from hloviz_core.ir.collectives import Pairs, ReplicaGroups, parse_pairs, parse_replica_groups
from hloviz_core.ir.sharding import Sharding, parse_sharding
from hloviz_core.ir.source import parse_fields
from hloviz_core.ir.syntax import unquote

PARSERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(
        (
            "dimensions",
            "dynamic_slice_sizes",
            "fft_length",
            "shifts",
            *d.DotDimensions._fields,
            *d.GatherDimensions._fields[:-2],
            *d.ScatterDimensions._fields[:-1],
        ),
        d.parse_ints,
    ),
    **dict.fromkeys(
        (
            "batch_group_count",
            "channel_id",
            "exponent_bits",
            "feature_group_count",
            "feature_index",
            "index",
            "index_vector_dim",
            "iota_dimension",
            "k",
            "mantissa_bits",
            "num_carries",
            "num_partitions",
            "replica_count",
        ),
        d.parse_int,
    ),
    **dict.fromkeys(("is_scheduled", "is_stable", "use_global_device_ids"), d.parse_bool),
    "dim_labels": d.parse_dim_labels,
    "padding": d.parse_padding,
    "replica_groups": parse_replica_groups,
    "sharding": parse_sharding,
    "slice": d.parse_ranges,
    "source_target_pairs": parse_pairs,
    "window": d.parse_window,
}
"""Each raises `HloError` on malformed text. The reader runs them, so that no getter fails."""


class TypedAttributes:
    """The getters that instructions and the nodes given to rules share."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def attributes(self) -> Attributes: ...

    def ints(self, key: str) -> d.Ints:
        """Reads a list such as `dynamic_slice_sizes`. It is empty where it is absent."""
        return d.parse_ints(self.attributes.get(key, "{}"))

    def integer(self, key: str, default: int = 0) -> int:
        text = self.attributes.get(key)
        return default if text is None else d.parse_int(text)

    def flag(self, key: str, default: bool = False) -> bool:
        text = self.attributes.get(key)
        return default if text is None else text == "true"

    def string(self, key: str) -> str:
        """Reads a word such as `direction`, or a quoted string without its quotes."""
        return unquote(self.attributes.get(key, ""))

    def callee(self, key: str) -> str:
        """The name of the computation in `to_apply`, `calls`, `body` and the like."""
        return self.attributes[key].removeprefix("%")

    @property
    def callees(self) -> tuple[str, ...]:
        """Every computation called: condition before body, and branches in their order."""
        return self.attributes.callees

    @property
    def control_predecessors(self) -> tuple[str, ...]:
        return self.attributes.control_predecessors

    @property
    def dimensions(self) -> d.Ints:
        return self.ints("dimensions")

    @property
    def iota_dimension(self) -> int:
        return self.integer("iota_dimension")

    @property
    def tuple_index(self) -> int:
        return self.integer("index")

    @property
    def comparison_order(self) -> str:
        """How a compare orders floats, in either spelling: PARTIAL (as in IEEE 754) or TOTAL."""
        default = "TOTAL" if self.attributes.get("type") == "TOTALORDER" else "PARTIAL"
        return self.attributes.get("order", default)

    @property
    def padding(self) -> d.Padding:
        return d.parse_padding(self.attributes["padding"])

    @property
    def ranges(self) -> d.Ranges:
        """The ranges of a slice."""
        return d.parse_ranges(self.attributes["slice"])

    @property
    def window(self) -> d.Window:
        return d.parse_window(self.attributes.get("window", "{}"))

    @property
    def convolution_dimensions(self) -> d.ConvolutionDimensions:
        return d.parse_dim_labels(self.attributes["dim_labels"])

    @property
    def dot_dimensions(self) -> d.DotDimensions:
        return d.DotDimensions._make(map(self.ints, d.DotDimensions._fields))

    @property
    def gather_dimensions(self) -> d.GatherDimensions:
        lists = map(self.ints, d.GatherDimensions._fields[:-1])
        return d.GatherDimensions._make((*lists, self.integer("index_vector_dim")))

    @property
    def scatter_dimensions(self) -> d.ScatterDimensions:
        lists = map(self.ints, d.ScatterDimensions._fields[:-1])
        return d.ScatterDimensions._make((*lists, self.integer("index_vector_dim")))

    @property
    def channel_id(self) -> int | None:
        return self.integer("channel_id") if "channel_id" in self.attributes else None

    @property
    def replica_groups(self) -> ReplicaGroups:
        return parse_replica_groups(self.attributes.get("replica_groups", "{}"))

    @property
    def source_target_pairs(self) -> Pairs:
        return parse_pairs(self.attributes.get("source_target_pairs", "{}"))

    @property
    def sharding(self) -> Sharding | None:
        text = self.attributes.get("sharding")
        return None if text is None else parse_sharding(text)

    @property
    def metadata(self) -> dict[str, str]:
        return parse_fields(self.attributes.get("metadata", ""))
