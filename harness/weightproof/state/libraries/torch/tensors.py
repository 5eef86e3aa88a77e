"""Reading torch's tensors without leaving a trace in them."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from weightproof.state.arrays import other_values
from weightproof.state.support import Arrays, is_a


def local(tensor: Any) -> Any:
    tensor = tensor.detach()
    return tensor.to_local() if hasattr(tensor, "to_local") else tensor


def _is_dense(tensor: Any) -> bool:
    return str(tensor.layout) == "torch.strided" and bool(tensor.numel())


def _on_host(value: Any, stride: int) -> tuple[NDArray[Any], str]:
    """Not through `numpy()`, after which a tensor's storage can never be resized again."""
    torch, tensor = sys.modules["torch"], local(value)
    if _is_dense(tensor) and not tensor.untyped_storage().size():
        raise ValueError("its storage has been freed")  # FSDP keeps such views.
    tensor = (tensor.dequantize() if tensor.is_quantized else tensor).to_dense()
    tensor = (tensor if stride == 1 else tensor.reshape(-1)[::stride]).cpu()
    tensor = tensor.resolve_conj().resolve_neg()
    if tensor.is_floating_point() and tensor.element_size() < 4 and tensor.dtype != torch.float16:
        tensor = tensor.float()  # NumPy lacks bfloat16 and the 8-bit floats.
    array = tensor.clone().numpy() if tensor.dtype == torch.bool else np.from_dlpack(tensor)
    return array, str(value.dtype).removeprefix("torch.")


def _disturbed(value: Any) -> Any:
    tensor = local(value).data
    tensor.copy_(other_values(tensor, tensor.is_floating_point(), sys.modules["torch"].roll))
    return value


def _address(value: Any) -> int:
    return int(value.data_ptr()) if _is_dense(value) and not hasattr(value, "to_local") else 0


def _version(value: Any) -> int:
    return 0 if value.is_inference() else int(value._version)


ARRAYS = Arrays(
    lambda value: is_a(value, "torch", "Tensor"), _on_host, _disturbed, _address, _version
)
