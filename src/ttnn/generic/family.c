#include "ttnn/registry.h"

extern const tw_ttnn_op tw_generic_ops[];

static const tw_ttnn_op *const tables[] = {tw_generic_ops, NULL};

static const tw_config_class configs[] = {
    {"ProgramDescriptor", "ProgramDescriptor",
     "KernelDescriptor[]? kernels=None, SemaphoreDescriptor[]? semaphores=None, "
     "CBDescriptor[]? cbs=None",
     "What ttnn.generic_op runs. A semaphore's id is its index."},
    {"KernelDescriptor", "KernelDescriptor",
     "str kernel_source, KernelSourceType source_type=FILE_PATH, CoreRangeSet core_ranges, "
     "size[]? compile_time_args=None, Define[]? defines=None, RuntimeArgs? runtime_args=None, "
     "size[]? common_runtime_args=None, Unsupported opt_level=None, KernelConfig config, *, "
     "NamedArg[]? named_compile_time_args=None",
     "One kernel on some cores. runtime_args[x][y] are those of the core (x, y)."},
    {"ReaderConfigDescriptor", "KernelConfig", "", "The kernel moves data, on RISCV_1 and NoC 0."},
    {"WriterConfigDescriptor", "KernelConfig", "", "The kernel moves data, on RISCV_0 and NoC 1."},
    {"DataMovementConfigDescriptor", "KernelConfig",
     "DataMovementProcessor processor=RISCV_0, NOC noc=NOC_0",
     "The kernel moves data. Messages call RISCV_0 the writer and RISCV_1 the reader."},
    {"ComputeConfigDescriptor", "KernelConfig",
     "MathFidelity math_fidelity=HiFi4, bool fp32_dest_acc_en=False, bool dst_full_sync_en=False, "
     "UnpackToDestMode[]? unpack_to_dest_mode=None, bool bfp8_pack_precise=False, "
     "bool math_approx_mode=False",
     "The kernel computes. Only math_fidelity changes values here: registers hold float32, and "
     "functions are exact."},
    {"CBDescriptor", "CBDescriptor",
     "size total_size, CoreRangeSet core_ranges, CBFormatDescriptor[] format_descriptors, *, "
     "size address=0",
     "Room in L1 for circular buffers. With the address of an L1 tensor, they lie on that."},
    {"CBFormatDescriptor", "CBFormatDescriptor",
     "size buffer_index, DataType data_format, size page_size", "One index of a circular buffer."},
    {"SemaphoreDescriptor", "SemaphoreDescriptor",
     "CoreType core_type=WORKER, CoreRangeSet core_ranges, size initial_value",
     "A word of L1 on each of the cores, set anew for each run."},
    {0},
};

#define MEMBERS(...)                                                                               \
    (const char *const[])                                                                          \
    {                                                                                              \
        __VA_ARGS__, NULL                                                                          \
    }

static const tw_enum_class enums[] = {
    {"KernelSourceType", MEMBERS("FILE_PATH", "SOURCE_CODE")},
    {"DataMovementProcessor", MEMBERS("RISCV_0", "RISCV_1")},
    {"NOC", MEMBERS("NOC_0", "NOC_1", "RISCV_0_default", "RISCV_1_default")},
    {"UnpackToDestMode", MEMBERS("UnpackToDestFp32", "Default")},
    {"CoreType", MEMBERS("WORKER")},
    {0},
};

const tw_ttnn_family tw_generic_family = {tables, configs, enums};
