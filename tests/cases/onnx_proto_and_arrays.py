"""Turns every ONNX initializer into an array while the parsed model still has its own bytes."""

import os
import tempfile
import time

import numpy as np
import onnx
from onnx import numpy_helper


def write_model(path):
    rng = np.random.default_rng(9)
    with open(path, "wb") as out:
        # Concatenated protobuf messages merge, so the model is never whole in memory here.
        for i in range(24):
            part = onnx.ModelProto(ir_version=8)
            kernel = rng.random((512, 1024), dtype=np.float32)
            part.graph.initializer.append(numpy_helper.from_array(kernel, f"kernel{i}"))
            out.write(part.SerializeToString())


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "network.onnx")
        write_model(path)
        parsed = onnx.load(path)
        kernels = [numpy_helper.to_array(item) for item in parsed.graph.initializer]  # culprit
        print(sum(float(kernel.mean()) for kernel in kernels))
        time.sleep(0.3)  # the rest of the job


if __name__ == "__main__":
    main()
