"""Each engine, set up at its best. A function takes a job, and returns what to time."""

import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

LEARNING_RATE = 1e-3
MOMENTUM = 0.9


@dataclass(frozen=True)
class Job:
    name: str
    model: Path
    feeds: dict[str, np.ndarray]
    outputs: list[str]
    # Class indices, for a step of training; None for inference.
    target: np.ndarray | None
    threads: int
    # "f32", "bf16", or "int8" for a quantized file.
    precision: str
    # "cpu" or "opencl".
    device: str
    # For what converters write.
    cache: Path
    # Where PyTorch computes, in its own words.
    torch_device: str = "cpu"

    @property
    def float_precision(self) -> str:
        return "bf16" if self.precision == "bf16" else "f32"


# Returns the outputs; or in training, the loss.
Run = Callable[[], list[Any]]


def run_burnish(job: Job) -> Run:
    import burnish

    session = burnish.InferenceSession(job.model, threads=job.threads, device=job.device, precision=job.float_precision)
    return lambda: session.run(None, job.feeds)


def train_burnish(job: Job) -> Run:
    import burnish

    optimizer = burnish.SGD(lr=LEARNING_RATE, momentum=MOMENTUM)
    trainer = burnish.Trainer(
        job.model, optimizer=optimizer, threads=job.threads, device=job.device, precision=job.precision
    )
    return lambda: [trainer.step(job.feeds, job.target)]


def run_onnxruntime(job: Job) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(job.model, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, job.feeds)


def run_openvino(job: Job) -> Run:
    import openvino

    core = openvino.Core()
    model = core.read_model(job.model)
    model.reshape({name: openvino.PartialShape(list(array.shape)) for name, array in job.feeds.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": job.threads,
        "INFERENCE_PRECISION_HINT": job.float_precision,
        # It would otherwise use fewer threads than the others, where two of the CPUs are one core.
        "ENABLE_HYPER_THREADING": True,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: list(request.infer(job.feeds, share_inputs=True, share_outputs=True).values())


def converted(job: Job, ending: str) -> Path:
    """Where the converted model belongs. The name changes with the source's size and time."""
    status = job.model.stat()
    return job.cache.resolve() / f"{job.model.stem}.{status.st_size}.{status.st_mtime_ns}.{ending}"


def convert(command: list[Any], result: Path) -> None:
    if not result.exists():
        subprocess.run(list(map(str, command)), cwd=result.parent, capture_output=True, timeout=600)
    if not result.exists():
        raise RuntimeError("its converter does not take the model")


def convert_for_mnn(job: Job) -> None:
    # The converter itself, without the package's wrapper, which reports its use over the network.
    program = ["-c", "import sys, _tools; _tools.mnnconvert(sys.argv)"]
    source, result = job.model.resolve(), converted(job, "mnn")
    convert([sys.executable, *program, "-f", "ONNX", "--modelFile", source, "--MNNModel", result], result)


def run_mnn(job: Job) -> Run:
    import MNN

    settings = {"backend": 0, "precision": "high", "numThread": job.threads}
    runtime = MNN.nn.create_runtime_manager((settings,))
    file = str(converted(job, "mnn"))
    module = MNN.nn.load_module_from_file(
        file, list(job.feeds), job.outputs, runtime_manager=runtime, shape_mutable=False
    )

    def variable(array: np.ndarray) -> Any:
        real = array.dtype.kind == "f"
        values = array.astype(np.float32 if real else np.int32)
        return MNN.expr.const(values, list(array.shape), MNN.expr.NCHW, MNN.expr.float if real else MNN.expr.int)

    inputs = [variable(array) for array in job.feeds.values()]
    return lambda: [np.array(MNN.expr.convert(y, MNN.expr.NCHW).read()) for y in module.forward(inputs)]


def convert_for_ncnn(job: Job) -> None:
    from importlib.util import find_spec

    if any(array.shape[:1] != (1,) for array in job.feeds.values()):
        raise RuntimeError("it takes one sample at a time")
    source = converted(job, "onnx")  # pnnx writes its many files beside the source
    if not source.exists():
        source.symlink_to(job.model.resolve())
    shapes = ",".join(f"{list(a.shape)}{'f32' if a.dtype.kind == 'f' else 'i64'}" for a in job.feeds.values())
    program = Path(find_spec("pnnx").origin).with_name("pnnx")
    files = [f"ncnnparam={converted(job, 'param')}", f"ncnnbin={converted(job, 'bin')}"]
    convert([program, source, f"inputshape={shapes.replace(' ', '')}", "fp16=0", *files], converted(job, "bin"))


def run_ncnn(job: Job) -> Run:
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = job.threads
    for option in ("vulkan_compute", "fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{option}", False)
    if net.load_param(str(converted(job, "param"))) or net.load_model(str(converted(job, "bin"))):
        raise RuntimeError("it lacks a layer that its converter wrote")
    samples = [a[0].astype(np.float32 if a.dtype.kind == "f" else np.int32) for a in job.feeds.values()]

    def run() -> list[Any]:
        with net.create_extractor() as extractor:
            for index, sample in enumerate(samples):
                extractor.input(f"in{index}", ncnn.Mat(sample).clone())
            return [np.array(extractor.extract(f"out{index}")[1]) for index in range(len(job.outputs))]

    return run


def run_opencv(job: Job) -> Run:
    import cv2

    if not cv2.ocl.useOpenCL():
        raise RuntimeError("it does not take the OpenCL device")
    net = cv2.dnn.readNetFromONNX(str(job.model))
    net.setPreferableBackend(cv2.dnn.DNN_BACKEND_OPENCV)
    net.setPreferableTarget(cv2.dnn.DNN_TARGET_OPENCL)

    def run() -> list[Any]:
        for key, array in job.feeds.items():
            net.setInput(array, key)
        return list(net.forward(job.outputs))

    return run


def stored_weights(job: Job) -> Path:
    return converted(job, "npz")


def convert_for_torch(job: Job) -> None:
    """Unpacks the file's weights beforehand, so that parsing it adds nothing to PyTorch's peak memory."""
    import onnx

    if not stored_weights(job).exists():
        graph = onnx.load(job.model).graph
        weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        copies = (node for node in graph.node if node.op_type == "Identity" and node.input[0] in weights)
        np.savez(stored_weights(job), **weights, **{node.output[0]: weights[node.input[0]] for node in copies})


def place_for_torch(module: Any, job: Job) -> tuple[Any, Any]:
    """Returns the module on its device, and the input on the host: like burnish, PyTorch uploads it in each run."""
    import torch

    torch.set_num_threads(job.threads)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    x = torch.from_numpy(job.feeds["x"])
    # On a GPU, channels-last serves the matrix units, which float32 does not use.
    if x.dim() == 4 and job.torch_device == "cpu":
        module, x = module.to(memory_format=torch.channels_last), x.contiguous(memory_format=torch.channels_last)
    return module.to(job.torch_device), x


def run_torch(job: Job) -> Run:
    import torch

    import architectures

    module, x = place_for_torch(architectures.create_seeded(job.name), job)
    return torch.inference_mode()(lambda: [module(x.to(job.torch_device)).cpu().numpy()])


def train_torch(job: Job) -> Run:
    """Eager mode, with the allocator settings below."""
    import torch

    import architectures

    module = architectures.create(job.name).train()
    with np.load(stored_weights(job)) as weights, torch.no_grad():
        for name, parameter in module.named_parameters():
            if name in weights:
                parameter.copy_(torch.from_numpy(weights[name]))
    module, x = place_for_torch(module, job)
    target = torch.from_numpy(job.target)
    optimizer = torch.optim.SGD(module.parameters(), lr=LEARNING_RATE, momentum=MOMENTUM, fused=True)

    def step() -> list[Any]:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=job.precision == "bf16"):
            loss = torch.nn.functional.cross_entropy(module(x.to(job.torch_device)), target.to(job.torch_device))
        loss.backward()
        optimizer.step()
        return [loss.item()]

    return step


@dataclass(frozen=True)
class Engine:
    title: str
    # Imported before anything is timed. The first one has the version.
    modules: tuple[str, ...]
    inference: Callable[[Job], Run] | None = None
    training: Callable[[Job], Run] | None = None
    # Done once, untimed, in a process of its own.
    convert: Callable[[Job], None] | None = None
    has_bf16: bool = False
    devices: tuple[str, ...] = ("cpu",)
    environment: dict[str, str] = field(default_factory=dict)

    def variables(self) -> dict[str, str]:
        return os.environ | self.environment


# With these, malloc keeps its pages from one step to the next, which spares PyTorch most of its page faults.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
# OpenVINO sends no usage statistics from what it takes for a CI job.
NO_TELEMETRY = {"CI": "true"}
# The device that burnish calls opencl:0. OpenCV would otherwise go back to the CPU on any but an Intel GPU.
FIRST_DEVICE = {"OPENCV_OPENCL_DEVICE": ":GPU|CPU:0", "OPENCV_DNN_OPENCL_ALLOW_ALL_DEVICES": "1"}
# If an import asked CUDA itself whether there is a GPU, the forked workers could not use it.
PLAIN_CUDA = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1", "NVIDIA_TF32_OVERRIDE": "0"}

# The release is an earlier build of burnish: it is timed like a peer, but is neither a peer nor the judge.
OURS = ("burnish", "release")
ENGINES = {
    "burnish": Engine("burnish", ("burnish",), run_burnish, train_burnish, has_bf16=True, devices=("cpu", "opencl")),
    "release": Engine("the release", ("burnish",), run_burnish, train_burnish, has_bf16=True),
    "onnxruntime": Engine("ONNX Runtime", ("onnxruntime",), run_onnxruntime),
    "openvino": Engine("OpenVINO", ("openvino",), run_openvino, has_bf16=True, environment=NO_TELEMETRY),
    "ncnn": Engine("ncnn", ("ncnn",), run_ncnn, convert=convert_for_ncnn),
    "mnn": Engine("MNN", ("MNN",), run_mnn, convert=convert_for_mnn),
    "opencv": Engine("OpenCV DNN", ("cv2",), run_opencv, devices=("opencl",), environment=FIRST_DEVICE),
    "torch": Engine(
        "PyTorch", ("torch", "timm"), None, train_torch, convert_for_torch, has_bf16=True, environment=KEEP_MEMORY
    ),
    "eager": Engine(
        "eager PyTorch",
        ("torch", "timm"),
        run_torch,
        train_torch,
        convert_for_torch,
        devices=("opencl",),
        environment=KEEP_MEMORY | PLAIN_CUDA,
    ),
}
