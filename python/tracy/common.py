"""Where upstream's device profiler keeps its logs. Test files import this without profiling."""


def clear_profiler_runtime_artifacts() -> None:
    """Changes nothing: without a device profiler there are no logs to delete."""
