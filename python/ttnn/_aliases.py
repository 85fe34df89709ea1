"""Names that upstream also has in a submodule, where ours are defined elsewhere."""

import sys

_ALSO_IN = {
    "core": "get_current_command_queue_id_for_thread",
    "decorators": "command_queue get_current_command_queue_id_for_thread",
    "device": """format_input_tensor format_output_tensor init_device_compute_kernel_config
        pad_to_tile_shape""",
    "distributed": "DispatchCoreType MeshDevice",
    "types": """BcastOpDim BcastOpMath BinaryOpType BlackholeComputeKernelConfig DEVICE_STORAGE_TYPE
        DRAM_MEMORY_CONFIG DeviceComputeKernelConfig GrayskullComputeKernelConfig
        L1_BLOCK_SHARDED_MEMORY_CONFIG L1_HEIGHT_SHARDED_MEMORY_CONFIG L1_MEMORY_CONFIG
        L1_WIDTH_SHARDED_MEMORY_CONFIG MeshCoordinate MeshCoordinateRange MeshShape QueueId
        ROW_MAJOR_LAYOUT TILE_LAYOUT Tensor TensorAccessorArgs TensorSpec ThrottleLevel UnaryOpType
        WormholeComputeKernelConfig CBDescriptor CBFormatDescriptor ComputeConfigDescriptor CoreType
        KernelDescriptor ProgramDescriptor ReaderConfigDescriptor SemaphoreDescriptor
        WriterConfigDescriptor
        bfloat16 bfloat4_b bfloat8_b float32 int32 uint16 uint32 uint8""",
}


def add_to_submodules() -> None:
    package = vars(sys.modules["ttnn"])
    for module, names in _ALSO_IN.items():
        vars(package[module]).update((name, package[name]) for name in names.split())
