"""Fits a small network to a table of numbers, through an .npz file. Needs the onnx package.

The command does the same with the two files that this leaves: burnish train untrained.onnx table.npz -o fitted.onnx
"""

import numpy as np
import onnx
from onnx import numpy_helper, parser

import burnish

random = np.random.default_rng(0)

# One array under the name of each of the model's inputs, and "target".
x = random.uniform(-1, 1, (2000, 3))
np.savez("table.npz", x=x, target=np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2])

model = parser.parse_model("""
    <ir_version: 8, opset_import: ["": 17]>
    regression (float[n, 3] x) => (float[n, 1] y) {
        sums = Gemm(x, w1, b1)
        hidden = Relu(sums)
        y = Gemm(hidden, w2, b2)
    }""")
for name, shape in {"w1": (3, 64), "b1": (64,), "w2": (64, 1), "b2": (1,)}.items():
    model.graph.initializer.append(numpy_helper.from_array(random.normal(0, 0.3, shape).astype(np.float32), name))
onnx.save(model, "untrained.onnx")

result = burnish.train("untrained.onnx", "table.npz", "fitted.onnx", loss="mse", optimizer="adamw", lr=0.01)
print(*result["advice"], sep="\n")
(y,) = burnish.InferenceSession("fitted.onnx").run(None, {"x": np.array([[0.5, 1, -0.5]], np.float32)})
print(f"sin(1) - 0.5 is {np.sin(1) - 0.5:.2f}, and the model says {y.item():.2f}")
