"""TT-NN without a card. Tilework computes the values on the CPU and keeps the card's limits."""

from tilework import _install

_install.refuse_official_ttnn()

# ruff: noqa: E402, F401, F403
import os
import sys
from typing import Any

from tilework import _C
from ttnn import (
    _aliases,
    _missing,
    _schemas,
    _settings,
    _ttnn,
    cluster,
    database,
    experimental,
    graph,
    kv_cache,
    prim,
    torch_tracer,
    tracer,
    transformer,
)
from ttnn._async_collectives import ReduceType
from ttnn._complex import ComplexTensor, complex_tensor
from ttnn._configs import (
    Conv2dConfig,
    Conv2dSliceConfig,
    DeviceComputeKernelConfig,
    init_device_compute_kernel_config,
)
from ttnn._fabric import (
    FabricConfig,
    FabricReliabilityMode,
    FabricTensixConfig,
    Topology,
    set_fabric_config,
)
from ttnn._kernels import KernelDescriptor, cb_descriptor_from_sharded_tensor
from ttnn._mesh_shape import MeshCoordinate, MeshCoordinateRange, MeshShape
from ttnn._queues import *
from ttnn._ranks import *
from ttnn._settings import *
from ttnn._spec import TensorAccessorArgs, TensorSpec
from ttnn._storage import as_tensor, dump_tensor, load_tensor
from ttnn._tensor import Tensor, from_buffer, from_torch, to_torch
from ttnn._ttnn import device as _private_device
from ttnn._ttnn import tensor as _private_tensor
from ttnn._ttnn.global_circular_buffer import create_global_circular_buffer
from ttnn._ttnn.global_semaphore import (
    create_global_semaphore,
    get_global_semaphore_address,
    reset_global_semaphore_value,
)
from ttnn._ttnn.operations import ccl as _private_ccl
from ttnn._ttnn.operations import experimental as _private_experimental
from ttnn.core import (
    create_sharded_memory_config,
    create_sharded_memory_config_,
    get_memory_config,
    has_storage_type_of,
    has_tile_padding,
    is_sharded,
    is_tensor_storage_on_device,
    num_cores_to_corerangeset,
    num_cores_to_corerangeset_in_subcoregrids,
    set_printoptions,
)
from ttnn.decorators import *
from ttnn.device import *
from ttnn.distributed import *
from ttnn.operations import moreh as _moreh
from ttnn.operations.comparison import pearson_correlation_coefficient
from ttnn.operations.conv2d import *
from ttnn.operations.matmul import *
from ttnn.operations.normalization import *
from ttnn.profiler import *
from ttnn.types import (
    TILE_SIZE,
    Arch,
    BufferType,
    CoreCoord,
    CoreGrid,
    CoreRange,
    CoreRangeSet,
    DataType,
    Layout,
    MathFidelity,
    MemoryConfig,
    NdShardSpec,
    Shape,
    ShardDistributionStrategy,
    ShardOrientation,
    ShardShapeAlignment,
    ShardSpec,
    ShardStrategy,
    StorageType,
    TensorMemoryLayout,
    Tile,
    UnaryWithParam,
)

_C.ttnn_set_package_folder(os.path.dirname(__file__) + os.sep)

# Everything in the C library's tables, unless Python has a spelling of its own for it.
globals().update(_schemas.operations_in("") | _schemas.CONFIGS | _schemas.ENUMS | globals())

# Upstream's second names are the same objects, which counts among the targets of an fx graph.
for _name, _full in {"sub": "subtract", "mul": "multiply"}.items():
    globals().update({_name + end: globals()[_full + end] for end in ("", "_")})

ttnn = sys.modules[__name__]  # upstream imports itself, and its users rely on that

float32 = DataType.FLOAT32
bfloat16 = DataType.BFLOAT16
bfloat8_b = DataType.BFLOAT8_B
bfloat4_b = DataType.BFLOAT4_B
int32 = DataType.INT32
uint32 = DataType.UINT32
uint16 = DataType.UINT16
uint8 = DataType.UINT8

ROW_MAJOR_LAYOUT = Layout.ROW_MAJOR
TILE_LAYOUT = Layout.TILE
DEVICE_STORAGE_TYPE = StorageType.DEVICE

DRAM_MEMORY_CONFIG = MemoryConfig(TensorMemoryLayout.INTERLEAVED, BufferType.DRAM)
L1_MEMORY_CONFIG = MemoryConfig(TensorMemoryLayout.INTERLEAVED, BufferType.L1)
L1_HEIGHT_SHARDED_MEMORY_CONFIG = MemoryConfig(TensorMemoryLayout.HEIGHT_SHARDED, BufferType.L1)
L1_WIDTH_SHARDED_MEMORY_CONFIG = MemoryConfig(TensorMemoryLayout.WIDTH_SHARDED, BufferType.L1)
L1_BLOCK_SHARDED_MEMORY_CONFIG = MemoryConfig(TensorMemoryLayout.BLOCK_SHARDED, BufferType.L1)

BlackholeComputeKernelConfig = _schemas.CONFIGS["WormholeComputeKernelConfig"]

for _name in "as_tensor", "from_torch", "to_torch":
    globals()[_name] = _schemas.PythonOperation(_name, globals()[_name])

_settings.load_environment()
_aliases.add_to_submodules()
_missing.explain_in_submodules()


def __getattr__(name: str) -> Any:
    _missing.explain(__name__, name)
