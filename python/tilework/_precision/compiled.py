"""Precision reports of compiled models, each with the mildest cure that works when it is tried."""

from collections.abc import Iterator, Sequence

import torch

from tilework import _C
from tilework._precision.layers import Layers
from tilework._torch.export import export
from tilework._torch.module_program import ModuleSource
from tilework.precision import PrecisionReport, compare_precision
from tilework.program import Program

# From the narrowest, with their names in forge.DataFormat.
_FORMATS = {"bfloat4_b": "", "bfloat8_b": "Bfp8_b", "bfloat16": "Float16_b", "float32": "Float32"}


def _wider_formats(data_format: str | None) -> Iterator[tuple[str, str]]:
    """Each with the advice to use it. A model's own formats are at least bfloat16."""
    for name in list(_FORMATS)[list(_FORMATS).index(data_format or "bfloat16") + 1 :]:
        yield name, f"compile with default_df_override=forge.DataFormat.{_FORMATS[name]}"


def compare_layers(
    source: ModuleSource, inputs: Sequence[torch.Tensor], threshold: float
) -> PrecisionReport:
    layers = Layers(export(source.module, source.arguments), inputs)
    report, error = layers.compare(source.data_format, threshold)
    for wider, advice in _wider_formats(source.data_format) if error > threshold else ():
        if layers.compare(wider, threshold)[1] <= threshold:
            report.cure = advice
            break
    return report


def compare_card_plan(
    program: Program,
    source: ModuleSource | None,
    inputs: Sequence[torch.Tensor],
    math_fidelity: object,
    threshold: float,
) -> PrecisionReport:
    def compare(variant: Program, fidelity: object) -> PrecisionReport:
        with compare_precision(threshold) as report:
            variant.run_card_plan(*inputs, math_fidelity=fidelity)
        return report

    report = compare(program, math_fidelity)
    # The cures of single ops are for those who write the calls themselves.
    report.ops = [
        op._replace(causes=tuple(cause._replace(cure="") for cause in op.causes))
        for op in report.ops
    ]
    if report.first is None:
        return report
    exact = "use the math fidelity HiFi4"
    if compare(program, "HiFi4").first is None:
        report.cure = exact
    elif source:
        for wider, advice in _wider_formats(source.data_format):
            try:
                variant = source.compile_in(wider)
            except _C.OutOfMemory:
                break
            for fidelity, cure in (math_fidelity, advice), ("HiFi4", f"{advice}, and {exact}"):
                if compare(variant, fidelity).first is None:
                    report.cure = cure
                    return report
    return report
