"""Local STT with NVIDIA's Parakeet, on ONNX Runtime."""
