"""The `ttnn.moreh_*` ops and their enums, without the prefix."""

from ttnn._schemas import ENUMS, OPERATIONS

globals().update(
    (name[len("moreh") :].lstrip("_"), value)
    for name, value in (OPERATIONS | ENUMS).items()
    if name.lower().startswith("moreh")
)
abs = OPERATIONS["moreh_abs_pow"]
