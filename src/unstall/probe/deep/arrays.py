"""What can be learned of a tensor or a numpy array without changing it. Function modes must be switched off."""

from __future__ import annotations

import sys
from math import prod

from ..events import reraise_if_the_jobs
from . import memory
from .objects import library_type, module_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def is_tensor(value: Any) -> bool:
    return issubclass(type(value), library_type("torch", "Tensor"))


def is_opaque(value: Any) -> bool:
    """An array of JAX or TensorFlow, of which only the shape is read."""
    eager = library_type("tensorflow.python.framework.ops", "EagerTensor")
    return type(value) is eager or type(value) is library_type("jax._src.array", "ArrayImpl")


def is_array(value: Any) -> bool:
    return type(value) is library_type("numpy", "ndarray") or is_tensor(value) or is_opaque(value)


def _is_plain(tensor: Any) -> bool:
    """Whether it is no more than strides over memory. Of any other kind, not even the shape is safe to ask for."""
    torch = sys.modules["torch"]
    if type(tensor) is not torch.Tensor and type(tensor) is not torch.nn.Parameter:
        return False
    native = torch._C
    if not native._has_storage(tensor) or tensor.is_nested or tensor.is_meta:
        return False
    if native._functorch.is_functorch_wrapped_tensor(tensor) or torch._is_functional_tensor(tensor):
        return False
    try:
        # Asking for the address of a lazy clone makes the copy.
        return not (hasattr(native, "_is_cow_tensor") and native._is_cow_tensor(tensor))
    except RuntimeError as error:  # a CUDA graph has taken its memory back
        reraise_if_the_jobs(error)
        return False


def has_graph(tensor: Any) -> bool:
    """Asks past a subclass. `is_leaf` would rebuild the node of a view whose base has changed, or raise."""
    plain = library_type("torch", "Tensor")
    if plain._is_view(tensor):
        return bool(plain.requires_grad.__get__(plain._base.__get__(tensor)))
    return not plain.is_leaf.__get__(tensor)


def node_number(tensor: Any) -> int | None:
    """Of the autograd node that made a plain tensor, or the one that it is a view of."""
    plain = library_type("torch", "Tensor")
    node = plain.grad_fn.__get__(tensor._base if tensor._is_view() else tensor)
    return None if node is None else int(node._sequence_nr())


def key(array: Any) -> Any:
    """Equal only if the one array can stand for the other, in a backward pass too. None if that cannot be told."""
    if not count(array):
        return None
    if is_tensor(array) and (has_graph(array) or array.requires_grad):
        return node_number(array), array.data_ptr(), tuple(array.shape), array.stride()
    contents = digest(array)
    if contents is None or array.nbytes <= memory.WHOLE_BYTES:
        return contents
    return contents, address(array), array._version if is_tensor(array) and not array.is_inference() else 0


def is_trained(tensor: Any) -> bool:
    if issubclass(type(tensor), library_type("torch.nn", "Parameter")):
        return True
    return library_type("torch", "Tensor").requires_grad.__get__(tensor) and not has_graph(tensor)


def _root(array: Any) -> Any:
    while type(array.base) is type(array):
        array = array.base
    return array


def address(array: Any) -> int:
    """The same for all views of one array, and for a tensor and the array whose memory it shares."""
    if is_opaque(array):
        return id(array)
    if not is_tensor(array):
        root = _root(array)
        return address(root.base) if is_tensor(root.base) else int(root.__array_interface__["data"][0])
    start = array.data_ptr() - array.storage_offset() * array.element_size() if _is_plain(array) else 0
    return start if start > 0 else id(array)  # all tensors without memory start at 0


def is_view(value: Any) -> bool:
    if is_tensor(value):
        return not _is_plain(value) or value._is_view() or not value.untyped_storage().resizable()
    return is_array(value) and not is_opaque(value) and value.base is not None


def count(array: Any) -> int:
    return (array.numel() if _is_plain(array) else 0) if is_tensor(array) else prod(array.shape)


def digest(array: Any) -> int | None:
    found = (
        (_tensor_layout if is_tensor(array) else _numpy_layout)(array)
        if count(array) and not is_opaque(array)
        else None
    )
    if found is None:
        return None
    start, length, is_owned, how = found
    checksum = memory.checksum(start, length, is_owned) if start and length else None
    # A transposed view has the same bytes as its base.
    return None if checksum is None else hash((tuple(array.shape), how, checksum))


def _tensor_layout(tensor: Any) -> tuple[int, int, bool, Any] | None:
    if not tensor.is_cpu:  # reading a device's memory would wait for the device
        return None
    storage, width = tensor.untyped_storage(), tensor.element_size()
    length, strides = _extent(tensor.shape, [stride * width for stride in tensor.stride()], width)
    if tensor.storage_offset() * width + length > storage.nbytes():  # FSDP shrinks the storage under a tensor
        return None
    return tensor.data_ptr(), length, storage.resizable(), (strides, tensor.is_conj(), tensor.is_neg())


def _numpy_layout(array: Any) -> tuple[int, int, bool, Any] | None:
    length, strides = _extent(array.shape, array.strides, array.itemsize)
    root = _root(array)
    # Samples of a large mapped file would have to be fetched from the disk.
    is_mapped = type(root.base) is memoryview or module_of(type(root.base)).startswith(("mmap", "numpy"))
    if min(strides, default=0) < 0 or (is_mapped and length > memory.WHOLE_BYTES):
        return None
    return array.__array_interface__["data"][0], length, root.flags.owndata, strides


def _extent(shape: Any, strides: Any, width: int) -> tuple[int, tuple[int, ...]]:
    """The bytes from the first element to the end of the last, and the strides that matter."""
    steps = [(size - 1, stride) for size, stride in zip(shape, strides) if size > 1]
    return width + sum(times * stride for times, stride in steps), tuple(stride for _, stride in steps)
