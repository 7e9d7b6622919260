"""A pretend GPU: CPU tensors that say that they are on cuda:0, and fail where real ones would."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

GPU = torch.device("cuda", 0)
PLACE = {
    Tensor.device.__get__: GPU,
    Tensor.is_cuda.__get__: True,
    Tensor.is_cpu.__get__: False,
    Tensor.get_device: GPU.index,
}
ANYWHERE = {Tensor.__len__, Tensor.dim, Tensor.shape.__get__, Tensor.dtype.__get__, torch._C._nn._parse_to}
# These take tensors from both devices, and give a result on the first one's.
ACROSS_DEVICES = {"copy_", "new_tensor", "view_as", "expand_as", "_has_compatible_shallow_copy_type", "__set__"}


class DeviceError(AssertionError):
    pass


class GPUGenerator(torch.Generator):
    pass


def tensors_in(value):
    if isinstance(value, tuple | list):
        return [tensor for part in value for tensor in tensors_in(part)]
    if isinstance(value, dict):
        return tensors_in(list(value.values()))
    return [value] if isinstance(value, Tensor) else []


def _memory(tensor):
    """The mark is on a tensor's memory, so that views and parameters share it."""
    return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def on_gpu(tensor):
    return getattr(_memory(tensor), "on_gpu", False)


def marked(value):
    for tensor in tensors_in(value):
        _memory(tensor).on_gpu = True
    return value


def _transfer(function, tensor, *arguments, **keywords):
    """`to`, `cpu` and `cuda`."""
    copy = keywords.pop("copy", False)
    if function is not Tensor.to:
        to_gpu, kind = function is Tensor.cuda, None
    elif arguments and isinstance(arguments[0], Tensor):
        to_gpu, kind = on_gpu(arguments[0]), arguments[0].dtype
    else:
        device, kind, *_ = torch._C._nn._parse_to(*arguments, **keywords)
        to_gpu = on_gpu(tensor) if device is None else device.type == "cuda"
    result = tensor.to(kind or tensor.dtype, copy=copy or to_gpu != on_gpu(tensor))
    return marked(result) if to_gpu else result


def _must_match(name, arguments, keywords):
    """The tensors that have to be on one device. A CPU scalar goes with anything, and so does a GPU tensor's index."""
    tensors = tensors_in((arguments, keywords))
    if name in ACROSS_DEVICES:
        return tensors[:1]
    if name in ("__getitem__", "__setitem__"):
        indices = [index for index in tensors_in(arguments[1]) if index.dim()]
        values = tensors_in(arguments[2:]) if indices else []  # a slice is assigned by copying
        tensors = [arguments[0], *values, *(() if on_gpu(arguments[0]) else indices)]
    is_written = name.endswith("_") and (not name.startswith("__") or name.startswith("__i"))
    return [each for n, each in enumerate(tensors) if each.dim() or on_gpu(each) or (is_written and n == 0)]


class PretendGPU(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), keywords=None):
        if function in ANYWHERE:
            return function(*arguments, **keywords or {})
        keywords, name = dict(keywords or {}), getattr(function, "__name__", "")
        first_on_gpu = bool(arguments) and isinstance(arguments[0], Tensor) and on_gpu(arguments[0])
        if function in PLACE and first_on_gpu:
            return PLACE[function]
        if function in (Tensor.to, Tensor.cpu, Tensor.cuda):
            return _transfer(function, *arguments, **keywords)
        if function in (Tensor.numpy, Tensor.__array__) and first_on_gpu:
            if not keywords.get("force"):
                raise DeviceError("A tensor on the GPU was given to NumPy.")
            return arguments[0].detach().numpy().copy()

        places = {on_gpu(tensor) for tensor in _must_match(name, arguments, keywords)}
        if (device := keywords.get("device")) is not None:
            to_gpu, keywords["device"] = torch.device(device).type == "cuda", "cpu"
        elif len(places) > 1:
            raise DeviceError(f"{name} got tensors on the CPU and on the GPU.")
        else:
            to_gpu = first_on_gpu if name in ("tensor", "as_tensor") else True in places
        if (generator := keywords.get("generator")) and isinstance(generator, GPUGenerator) != to_gpu:
            raise DeviceError(f"{name} got a generator of another device.")
        result = function(*arguments, **keywords)
        if name == "as_tensor" and to_gpu != first_on_gpu:
            result = result.clone()  # it would share its argument's memory
        return marked(result) if to_gpu else result
