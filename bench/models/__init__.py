"""ONNX models, and inputs for them."""
