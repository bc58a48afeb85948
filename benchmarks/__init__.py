"""TensorFerry beside ONNX Runtime: `cpu` compares their speed, and `agreement` their results."""
