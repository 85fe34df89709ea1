"""The types that tt-forge-fe defines in its extension module of this name."""

from dataclasses import dataclass
from enum import Enum
from typing import Self


class DataFormat(Enum):
    Float32 = 0
    Float16 = 1
    Bfp8 = 2
    Bfp4 = 3
    Float16_b = 5
    Bfp8_b = 6
    Bfp4_b = 7
    Int32 = 8
    Lf8 = 10
    Bfp2 = 11
    UInt16 = 12
    Int8 = 14
    Bfp2_b = 15
    RawUInt8 = 0xF0
    RawUInt16 = 0xF1
    RawUInt32 = 0xF2
    Invalid = 0xFF


class MathFidelity(Enum):
    LoFi = 0
    HiFi2 = 2
    HiFi3 = 3
    HiFi4 = 4
    Invalid = 0xFF


@dataclass
class MLIRConfig:
    """Switches for upstream's MLIR passes. None changes a result, except `custom_config`."""

    enable_consteval: bool | None = None
    enable_optimizer: bool | None = None
    enable_memory_layout_analysis: bool | None = None
    enable_fusing: bool | None = None
    enable_fusing_conv2d_with_multiply_pattern: bool | None = None
    custom_config: str = ""

    def set_enable_consteval(self, enable: bool) -> Self:
        self.enable_consteval = enable
        return self

    def set_enable_optimizer(self, enable: bool) -> Self:
        self.enable_optimizer = enable
        return self

    def set_enable_memory_layout_analysis(self, enable: bool) -> Self:
        self.enable_memory_layout_analysis = enable
        return self

    def set_enable_fusing(self, enable: bool) -> Self:
        self.enable_fusing = enable
        return self

    def set_enable_fusing_conv2d_with_multiply_pattern(self, enable: bool) -> Self:
        self.enable_fusing_conv2d_with_multiply_pattern = enable
        return self

    def set_custom_config(self, config: str) -> Self:
        self.custom_config = config
        return self
