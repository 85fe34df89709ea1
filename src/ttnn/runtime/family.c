#include "ttnn/registry.h"

extern const tw_ttnn_op tw_file_ops[], tw_queue_ops[], tw_memory_ops[];

static const tw_ttnn_op *const tables[] = {tw_file_ops, tw_queue_ops, tw_memory_ops, NULL};

const tw_ttnn_family tw_runtime_family = {tables};
