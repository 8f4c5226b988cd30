"""A trained model outside its competition: in Python, in scikit-learn and as an ONNX file."""
