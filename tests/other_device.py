"""Treat `cpu:1` as a GPU, so that a machine without one can find tensors in the wrong place."""

from weakref import WeakSet

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

OTHER = torch.device("cpu", 1)
# What CUDA too allows across devices.
MAY_MIX = {"copy_", "to", "__set__", "_has_compatible_shallow_copy_type", "view_as", "type_as"}
INDEXING = {"__getitem__", "__setitem__"}


class WrongDevice(RuntimeError):
    pass


class OtherDevice(TorchFunctionMode):
    """Torch forgets a CPU's index, so this remembers which storages were put on `OTHER`."""

    def __init__(self):
        super().__init__()
        self.storages = WeakSet()
        self.moves = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.__name__
        if name == "__get__":
            return self._attribute(func, args[0])
        if name == "_parse_to":
            return func(*args, **kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        away = [self._is_away(tensor) for tensor in tensors]
        if name in ("to", "cpu"):
            return self._move(func, args, kwargs, away[0])
        if name in ("numpy", "__array__") and away[0]:
            raise WrongDevice("numpy() needs a tensor on the CPU")
        if any(away) and _is_unrepeatable(name, tensors):
            raise WrongDevice(f"{name} fails on CUDA under --trainer.deterministic true")
        home = [
            tensor for tensor, gone in zip(tensors, away, strict=True) if not gone and tensor.ndim
        ]
        if name in INDEXING and away[0]:  # Indices may stay on the CPU.
            home = [tensor for tensor in home if tensor.is_floating_point()]
        if any(away) and home and name not in MAY_MIX:
            raise WrongDevice(f"{name} got tensors on two devices")
        target = away[0] if name in MAY_MIX and away else any(away)
        if kwargs.get("device") is not None:
            target = torch.device(kwargs["device"]) == OTHER
        if target and kwargs.get("generator") is not None:
            raise WrongDevice(f"{name} got a generator on the CPU")
        result = func(*args, **kwargs)
        return self._mark(result) if target else result

    def _attribute(self, func, tensor):
        value, name = func(tensor), func.__self__.__name__
        if not self._is_away(tensor):
            return value
        return {"device": OTHER, "is_cpu": False}.get(name, self._mark(value))

    def _move(self, func, args, kwargs, away):
        target = away and func.__name__ != "cpu"
        for given in (*args[1:], kwargs.get("device")):
            if isinstance(given, Tensor):
                target = self._is_away(given)
            elif isinstance(given, str | torch.device):
                target = torch.device(given) == OTHER
        result = func(*args, **kwargs)
        if target != away:
            result, self.moves = result.clone(), self.moves + 1
        return self._mark(result) if target else result

    def _mark(self, result):
        self.storages.update(_storage(t) for t in tree_leaves(result) if isinstance(t, Tensor))
        return result

    def _is_away(self, tensor):
        return _storage(tensor) in self.storages


def _is_unrepeatable(name, tensors):
    """The operations of ours that `torch.use_deterministic_algorithms` says it refuses."""
    is_float = tensors[-1].is_floating_point()
    return name in ("bincount", "cumsum", "histc") and is_float


def _storage(tensor):
    if tensor.layout != torch.strided:
        tensor = tensor._values() if tensor.is_sparse else tensor.detach().values()
    return tensor.untyped_storage()
