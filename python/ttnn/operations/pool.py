"""The golden functions of pools, under the names that upstream gives them."""

from ttnn._golden.window import GOLDEN

golden_maxpool2d = GOLDEN["max_pool2d"]
golden_global_avg_pool2d = GOLDEN["global_avg_pool2d"]
