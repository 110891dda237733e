"""ONNX Runtime, with its telemetry off."""

import os

from chondra.arrays import Floats
from chondra.errors import InputError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads, so set before the import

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
            self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # its exceptions share no narrower base
            raise InputError("the model's network is damaged; copy or train the model again") from error
        self._names = [entry.name for entry in self._session.get_inputs()]

    def __call__(self, *inputs: Floats) -> Floats:
        logits: Floats = self._session.run(None, dict(zip(self._names, inputs, strict=True)))[0]
        return logits
