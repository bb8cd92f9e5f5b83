"""Speaker embeddings of segments: the built-in network, ONNX models, plugins and precomputed x-vectors."""
