"""The device that time is predicted for: the one that the user names, or a dump's own."""

from __future__ import annotations

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from hloviz.api.expect import expect_path
from hloviz.api.targets.target import Input
from hloviz_core.cost.durations import KernelTimer
from hloviz_core.cost.hardware import CHOICES, HARDWARE, Hardware, hardware_from_toml, recognized
from hloviz_core.errors import HloError, did_you_mean, unless_damaged
from hloviz_core.read.loading import read_content

if TYPE_CHECKING:
    from hloviz_core.dump.reports.device import DeviceReport

Device: TypeAlias = "str | PathLike[str] | None"

_XLA_ENDINGS = (".pbtxt", ".txtpb")


def hardware_for(given: Input, device: Device = None) -> Hardware | None:
    """None where no device is named, and the target names none."""
    if device is not None:
        return named_hardware(device)
    if given.dumped is None:
        return recognized(given.profile.device_description) if given.profile else None
    from hloviz_core.dump.reports.device import device_report

    with unless_damaged(lambda error: given.warn(f"{error}, so the device is not known")):
        report = device_report(given.dumped)
        return report and _from_report(report)
    return None


def timer_for(given: Input, device: Device = None) -> KernelTimer | None:
    """Times any module of the target's history, and so without XLA's estimates for the last."""
    hardware = hardware_for(given, device)
    return KernelTimer(hardware) if hardware else None


def named_hardware(device: str | PathLike[str]) -> Hardware:
    """An entry of the table, a TOML file, or XLA's own description of a GPU."""
    path = expect_path(device, "a device's name or file")
    if isinstance(device, str) and device.lower() in HARDWARE:
        return HARDWARE[device.lower()]
    if path.suffix not in (".toml", *_XLA_ENDINGS):
        hint = did_you_mean(str(device), HARDWARE)
        raise HloError(f"there is no device {device}.{hint} Choose {CHOICES}")
    file, content = read_content(path)
    text = content.decode("utf-8-sig", errors="replace")
    if path.suffix == ".toml":
        return hardware_from_toml(text, Path(file).stem, file)
    from hloviz_core.dump.reports.device import gpu_report

    return _from_report(gpu_report(text.replace("\r", ""), file))


def _from_report(report: DeviceReport) -> Hardware:
    """The table fills in what XLA does not say, such as the links between devices."""
    figures: dict[str, Any] = report.figures
    if known := recognized(report.description):
        return replace(known, **figures)
    if report.kind == "tpu":
        raise HloError(f"hloviz has no figures for the {report.description}")
    # Without matrix units, the lanes do the products. Without links, the host's bus carries data.
    products = "flops_8", "flops_16", "flops_32"
    rates: dict[str, Any] = dict.fromkeys(products, figures["flops_32_highest"])
    rates["memory_bytes"] = 0
    rates["flops_64"] = figures["vector_flops"]
    rates["link_bandwidth"] = figures.get("host_bandwidth", HARDWARE["h100"].host_bandwidth)
    return replace(HARDWARE["h100"], name=report.description.lower(), **(rates | figures))
