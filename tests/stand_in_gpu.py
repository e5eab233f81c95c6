"""A CPU that answers to "cuda", and refuses what CUDA would refuse.

It tracks which memory is the host's and which the device's. A CUDA graph is a list of the device's
operations, replayed on the same memory, so whatever Python decided while it was captured stays
frozen. It says nothing about kernels, compilers, streams or speed.
"""

from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from unittest.mock import MagicMock, patch
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
# These hand a value to the host, or make a tensor whose shape depends on values.
WAITING = {aten._local_scalar_dense, aten.equal, aten.nonzero, aten.masked_select, aten._unique2}
WAITING |= {aten._linalg_check_errors}
FROM_HOST_DATA = {"tensor", "as_tensor", "new_tensor"}
ATTRIBUTES = {"device": torch.device("cuda", 0), "is_cuda": True, "is_cpu": False}


class Refused(Exception):
    """CUDA would raise an error here."""


def tensors_in(value):
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


def named_place(value):
    kind = str(value).partition(":")[0] if isinstance(value, str | torch.device) else None
    return kind if kind in ("cpu", "cuda") else None


class Memory:
    """Where each storage is. PyTorch's own temporaries have no place, and fit with either."""

    def __init__(self):
        self.places = WeakKeyDictionary()
        self.capture = None  # the graph that is being captured
        self.replays = 0

    def place(self, tensor):
        with torch._C.DisableTorchFunction():
            return self.places.get(tensor.untyped_storage())

    def put(self, tensor, place):
        with torch._C.DisableTorchFunction():
            self.places[tensor.untyped_storage()] = place
        return tensor

    def outside_capture(self, what):
        if self.capture:
            raise Refused(f"{what} during a graph's capture")

    def moved(self, tensor, place):
        if (self.place(tensor) or place) == place:
            return self.put(tensor, place)
        self.outside_capture("A copy between the host and the device")
        return self.put(tensor.clone(), place)


class Operations(TorchDispatchMode):
    """Sees every kernel, those of the backward pass too."""

    def __init__(self, memory):
        super().__init__()
        self.memory = memory

    def check(self, operation, inputs, places):
        kind = operation.overloadpacket
        on_host = [x for x, place in zip(inputs, places, strict=True) if place == "cpu"]
        if kind is aten.copy_ or (kind in INDEXING and places[0] == "cuda"):
            if on_host:
                self.memory.outside_capture("A copy between the host and the device")
        elif any(tensor.ndim for tensor in on_host):
            raise Refused(f"{operation} mixes tensors of the host and of the device")
        masks = kind in INDEXING and any(x.dtype == torch.bool for x in inputs[1:])
        if kind in WAITING or masks:
            self.memory.outside_capture(f"{operation} waits for the device")

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        memory = self.memory
        inputs = tensors_in([*args, *kwargs.values()])
        places = [memory.place(tensor) for tensor in inputs]
        if "cuda" in places:
            self.check(operation, inputs, places)
        result = operation(*args, **kwargs)
        place = "cuda" if "cuda" in places else "cpu" if set(places) == {"cpu"} else None
        if operation is aten.lift_fresh.default and result.ndim:  # made from a list or an array
            place = "cpu"
        for tensor in tensors_in(result):
            if place and not memory.place(tensor):
                memory.put(tensor, place)
        if memory.capture and place != "cpu":
            memory.capture.note(operation, args, kwargs, result)
        return result


class Calls(TorchFunctionMode):
    """Sees what Python asks of PyTorch, and runs it on the CPU."""

    def __init__(self, memory):
        super().__init__()
        self.memory = memory

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        memory = self.memory
        name = function.__name__
        first = args[0] if args and isinstance(args[0], Tensor) else None
        home = None if first is None else memory.place(first)
        if name == "__get__" and home == "cuda":
            asked = getattr(function.__self__, "__name__", None)
            return ATTRIBUTES[asked] if asked in ATTRIBUTES else function(*args)
        if name in ("numpy", "__array__") and home == "cuda":
            raise Refused("NumPy cannot read the device's memory")
        if name == "tolist" and home == "cuda":
            memory.outside_capture("tolist waits for the device")
        if name == "pin_memory":
            return first
        if name in ("cpu", "cuda"):
            return memory.moved(first, name)
        if name in ("_parse_to", "device"):
            return function(*args, **kwargs)

        wanted = named_place(kwargs.get("device"))
        if wanted:
            kwargs = kwargs | {"device": "cpu"}
        if name == "to" and len(args) > 1:
            if named_place(args[1]):
                wanted, args = named_place(args[1]), (first, "cpu", *args[2:])
            elif isinstance(args[1], Tensor):
                wanted = memory.place(args[1])
        result = function(*args, **kwargs)
        if not isinstance(result, Tensor):
            return result
        if first is not None and name in ("to", "as_tensor"):
            return memory.moved(result, wanted) if wanted else result
        if name in FROM_HOST_DATA:
            return memory.moved(memory.put(result, "cpu"), wanted or home or "cpu")
        if wanted or not tensors_in([*args, *kwargs.values()]):
            if name.startswith("rand") and wanted != "cuda":
                memory.outside_capture("A draw on the host, which no replay would repeat,")
            memory.put(result, wanted or "cpu")
        return result


def with_todays_shapes(value):
    """The same memory, through tensors whose shapes no later operation can change."""
    if isinstance(value, list | tuple):
        return [with_todays_shapes(item) for item in value]
    return aten.alias(value) if isinstance(value, Tensor) else value


class Graph:
    """Capturing runs the operations here, so the first replay has nothing left to do."""

    def __init__(self, memory):
        self.memory = memory
        self.operations = []
        self.is_fresh = True

    def note(self, operation, args, kwargs, result):
        if tensors_in(result) or operation._schema.is_mutable:
            if not operation.is_view and torch.Tag.inplace_view not in operation.tags:
                with torch.no_grad():
                    args, outputs = with_todays_shapes([args, tensors_in(result)])
                self.operations.append((operation, args, kwargs, outputs))

    @contextmanager
    def capturing(self, stream):
        self.memory.capture = self
        try:
            yield
        finally:
            self.memory.capture = None

    def replay(self):
        if self.is_fresh:
            self.is_fresh = False
            return
        self.memory.replays += 1
        with torch.no_grad(), torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            for operation, args, kwargs, outputs in self.operations:
                results = tensors_in(operation(*args, **kwargs))
                for output, result in zip(outputs, results, strict=True):
                    if output.data_ptr() != result.data_ptr():
                        output.copy_(result)


def natively(function):
    """For code that asks C++ where a tensor is, and so must not hear of CUDA from Python."""

    def call(*args, **kwargs):
        with torch._C.DisableTorchFunction():
            return function(*args, **kwargs)

    return call


@contextmanager
def stand_in_gpu():
    memory = Memory()
    autocast = torch.autocast
    cuda = {
        "_lazy_init": lambda: None,
        "synchronize": lambda device=None: None,
        "device": nullcontext,
        "stream": nullcontext,
        "Stream": lambda device=None: None,
        "current_stream": lambda device: MagicMock(),
        "CUDAGraph": partial(Graph, memory),
        "graph": Graph.capturing,
        "mem_get_info": lambda device=None: (2**36, 2**36),
        "get_device_properties": lambda device=None: MagicMock(total_memory=2**36),
        "get_device_name": lambda device=None: "a stand-in",
        "is_bf16_supported": lambda including_emulation: True,
    }
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(torch.cuda, **cuda))
        generator = dict.fromkeys(["get_rng_state", "set_rng_state"], MagicMock())  # the CPU's
        stack.enter_context(patch.multiple(torch.cuda, **generator))
        stack.enter_context(patch("torch.autocast", lambda _, *a, **k: autocast("cpu", *a, **k)))
        stack.enter_context(patch.object(Tensor, "record_stream", lambda tensor, stream: None))
        for owner, name in [(torch.optim.Adam, "step"), (torch.nn.utils, "clip_grad_norm_")]:
            stack.enter_context(patch.object(owner, name, natively(getattr(owner, name))))
        stack.enter_context(Calls(memory))
        stack.enter_context(Operations(memory))
        yield memory
