"""One large scan makes ONNX Runtime's CPU arena grow, and the arena keeps that memory while the later scans
are small, so the results pile up on top of it. --fixed turns the arena off."""

import sys

import numpy as np
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper


def segmenter(rng):
    shapes = {"first": (32, 1, 3, 3), "second": (32, 32, 1, 1), "last": (1, 32, 1, 1)}
    weights = [numpy_helper.from_array(rng.standard_normal(shape, "f4"), name) for name, shape in shapes.items()]
    nodes = [
        helper.make_node("Conv", ["scan", "first"], ["edges"], pads=[1] * 4),
        helper.make_node("Relu", ["edges"], ["active"]),
        helper.make_node("Conv", ["active", "second"], ["mixed"]),
        helper.make_node("Conv", ["mixed", "last"], ["mask"]),
    ]
    scan, mask = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 1, "h", "w"]) for name in ("scan", "mask"))
    graph = helper.make_graph(nodes, "segmenter", [scan], [mask], weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def segment(session, scan):
    return session.run(None, {"scan": scan[None, None]})[0][0, 0]


def main():
    rng = np.random.default_rng(0)
    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = "--fixed" not in sys.argv
    session = ort.InferenceSession(segmenter(rng), options, providers=["CPUExecutionProvider"])
    threshold = segment(session, rng.random((1024, 1024), "f4")).mean()
    volume = np.empty((2400, 128, 128))
    for depth in range(len(volume)):
        volume[depth] = segment(session, rng.random((128, 128), "f4")) - threshold
    print(volume.max())


main()
