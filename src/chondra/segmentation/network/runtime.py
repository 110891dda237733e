"""ONNX Runtime, with its telemetry off."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from chondra.arrays import Floats
from chondra.errors import InputError

_SWITCH = "ORT_DISABLE_TELEMETRY"
_switching = threading.Lock()


@contextmanager
def _telemetry_off() -> Iterator[None]:
    """The library reads the switch once, as it starts: on import or with its first session, by its version."""
    with _switching:
        before = os.environ.get(_SWITCH)
        os.environ[_SWITCH] = "1"
        try:
            yield
        finally:
            del os.environ[_SWITCH]
            if before is not None:
                os.environ[_SWITCH] = before


with _telemetry_off():
    import onnxruntime

    onnxruntime.disable_telemetry_events()


class Network:
    """Call it with the graph's inputs, in order, for the logits. Threads may share one."""

    def __init__(self, graph: bytes, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.enable_mem_pattern = False  # a plan for one input size is of no use for the next
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            with _telemetry_off():
                self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # its exceptions share no narrower base
            raise InputError("the model's network is damaged; copy or train the model again") from error
        self._names = [entry.name for entry in self._session.get_inputs()]

    def __call__(self, *inputs: Floats) -> Floats:
        logits: Floats = self._session.run(None, dict(zip(self._names, inputs, strict=True)))[0]
        return logits
