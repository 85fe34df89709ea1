"""Upstream's timing of a model on a card. Test files import this without profiling."""

from typing import NoReturn


def get_samples_per_s(time_ns: float, num_samples: int) -> float:
    """The rate of a run that took `time_ns` for `num_samples`."""
    return num_samples * 1e9 / time_ns


def _refuse(*_args: object, **_options: object) -> NoReturn:
    raise NotImplementedError(
        "Tilework has no device profiler, so it cannot time a model as a card runs it; deselect "
        "the tests of device performance"
    )


run_device_profiler = post_process_ops_log = _refuse
get_latest_ops_log_filename = get_profiler_folder = _refuse
