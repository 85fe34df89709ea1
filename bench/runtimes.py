"""How each runtime is set up. One may offer several variants, and races with its fastest."""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

from bench.case_files import ONNX_EXPORTERS, CaseFiles


@dataclass
class Variant:
    name: str
    run: Callable[[], Any]  # gives the model's output, as a tensor or an array
    facts: dict[str, float] = field(default_factory=dict)  # compile times and the like


@dataclass(frozen=True)
class Runtime:
    title: str
    distribution: str
    variants: Callable[[CaseFiles, int], Iterator[Variant]]
    reads_onnx: bool = False


def tilework_variants(files: CaseFiles, threads: int) -> Iterator[Variant]:
    import forge
    import tilework

    model, inputs = _torch_case(files, threads)
    tilework.configure(threads=threads)
    start = time.perf_counter()
    compiled = forge.compile(model, inputs)
    seconds = time.perf_counter() - start
    parts = compiled.program.timings
    facts = {
        "compile": seconds,
        "export": parts.export,
        "build": parts.build,
        "prepare": parts.prepare,
        "flops": sum(kernel.flops for kernel in compiled.program.profile(*inputs)),
    }
    compiled.program.save(files.program)
    yield Variant("default", lambda: compiled(*inputs)[0], facts)


def onnxruntime_variant(files: CaseFiles, threads: int, exporter: str) -> Variant:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(
        files.onnx(exporter), options, providers=["CPUExecutionProvider"]
    )
    feed = dict(zip([entry.name for entry in session.get_inputs()], files.inputs(), strict=True))
    return Variant(f"{exporter} export", lambda: session.run(None, feed)[0])


def onnxruntime_variants(files: CaseFiles, threads: int) -> Iterator[Variant]:
    return map(partial(onnxruntime_variant, files, threads), ONNX_EXPORTERS)


def openvino_variants(files: CaseFiles, threads: int) -> Iterator[Variant]:
    # Importing openvino reports usage, unless this module cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core, inputs = openvino.Core(), files.inputs()
    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # the default is bfloat16 on CPUs that have it
        "INFERENCE_NUM_THREADS": threads,
    }

    def variant(exporter: str) -> Variant:
        model = core.compile_model(files.onnx(exporter), "CPU", config)
        if model.get_property("INFERENCE_NUM_THREADS") < threads:
            siblings = {**config, "ENABLE_HYPER_THREADING": True}
            model = core.compile_model(files.onnx(exporter), "CPU", siblings)
        request = model.create_infer_request()
        return Variant(
            f"{exporter} export",
            lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0],
        )

    return map(variant, ONNX_EXPORTERS)


def torch_compile_variants(files: CaseFiles, threads: int) -> Iterator[Variant]:
    import torch

    # The compile time that is reported is that of the defaults, which compile the soonest.
    model, inputs = _torch_case(files, threads)
    is_cold = not any(files.inductor_cache.glob("*/*"))
    start = time.perf_counter()
    run = partial(torch.compile(model), *inputs)
    run()
    yield Variant("default", run, {"compile": time.perf_counter() - start} if is_cold else {})

    model, inputs = _torch_case(files, threads, channels_last=True)
    run = partial(torch.compile(model, options={"cpp_wrapper": True}), *inputs)
    with torch._inductor.config.patch(freezing=True):  # read in tracing, which `options` miss
        run()
    yield Variant("channels-last, frozen, C++ wrapper", run)


def eager_variants(files: CaseFiles, threads: int) -> Iterator[Variant]:
    import torch

    for name, channels_last in (("default", False), ("channels-last", True)):
        model, inputs = _torch_case(files, threads, channels_last)
        yield Variant(name, partial(torch.inference_mode()(model), *inputs))


def _torch_case(
    files: CaseFiles, threads: int, channels_last: bool = False
) -> tuple[Any, list[Any]]:
    import torch

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    model, inputs = files.torch_case()
    if channels_last:
        layout = torch.channels_last
        model = cast(Any, model).to(memory_format=layout)
        inputs = [x.contiguous(memory_format=layout) if x.dim() == 4 else x for x in inputs]
    return model, inputs


RUNTIMES = {
    "tilework": Runtime("Tilework", "tilework", tilework_variants),
    "onnxruntime": Runtime("ONNX Runtime", "onnxruntime", onnxruntime_variants, reads_onnx=True),
    "openvino": Runtime("OpenVINO", "openvino", openvino_variants, reads_onnx=True),
    "compile": Runtime("torch.compile", "torch", torch_compile_variants),
    "eager": Runtime("Eager PyTorch", "torch", eager_variants),
}
