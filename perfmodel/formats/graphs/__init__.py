"""Importers of neural networks: JAX functions, ONNX files and PyTorch programs."""
