"""Upstream's private names for classes, which its models use in annotations."""

from ttnn._sub_devices import SubDeviceId as SubDeviceId
from ttnn.types import Arch as Arch
