"""Where training runs, and in what precision."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from humanfriendly.text import pluralize
from torch import Tensor, nn

from harness.errors import DeviceFault, ModelFault

# A CUDA context and its libraries take up to this much memory outside torch's allocator.
CUDA_CONTEXT_BYTES = 1.5e9


@contextmanager
def classify_out_of_memory() -> Iterator[None]:
    """Raise DeviceFault if other processes hold the GPU's memory, and otherwise ModelFault."""
    try:
        yield
    except RuntimeError as error:
        if not _is_out_of_memory(error):
            raise
        # Outside the allocator, as when no context can be created, the model's size is no cause.
        is_allocator_error = isinstance(error, torch.OutOfMemoryError)
        if is_allocator_error and _get_foreign_gpu_bytes() <= CUDA_CONTEXT_BYTES:
            raise ModelFault("training it does not fit in the GPU's memory") from None
        raise DeviceFault(
            "The GPU is out of memory, and other processes hold part of it. Stop them "
            "(nvidia-smi lists them) or lower --workers, then run the same command to resume."
        ) from None


def _is_out_of_memory(error: BaseException) -> bool:
    messages = ("CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED", "CUDNN_STATUS_ALLOC")
    return isinstance(error, torch.OutOfMemoryError) or any(m in str(error) for m in messages)


def _get_foreign_gpu_bytes() -> int:
    free_bytes, total_bytes = torch.cuda.mem_get_info()
    return total_bytes - free_bytes - torch.cuda.memory_reserved()


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def low_precision(device: torch.device) -> torch.dtype | None:
    """None on a CPU that would only emulate bfloat16, which is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


@contextmanager
def placed_for_training(module: nn.Module, device: torch.device) -> Iterator[None]:
    """Moves the module to the device, channels last.

    On a CPU, torch 2.14 gives wrong gradients for a dilated convolution in bfloat16 with channels
    last, sometimes without a NaN to show it. Those layers keep channels first, and so does
    GroupNorm, which is faster that way.
    """
    module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    with ExitStack() as hooks:
        for layer in module.modules():
            is_dilated = isinstance(layer, nn.Conv2d) and max(layer.dilation) > 1
            if device.type == "cpu" and (is_dilated or isinstance(layer, nn.GroupNorm)):
                layer.to(memory_format=torch.contiguous_format)
                hooks.enter_context(layer.register_forward_pre_hook(_channels_first))
                hooks.enter_context(layer.register_forward_hook(_channels_last))
        yield


def _channels_first(_layer: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    return inputs[0].contiguous()


def _channels_last(_layer: nn.Module, _inputs: object, output: Tensor) -> Tensor:
    return output.contiguous(memory_format=torch.channels_last)


def describe_training_device() -> str:
    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    return f"this CPU ({pluralize(torch.get_num_threads(), 'thread')})"
