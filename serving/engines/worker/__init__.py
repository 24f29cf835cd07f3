"""An engine for MLX, Transformers and llama-cpp-python, which speaks a part of llama-server's protocol.

It runs in each library's own environment, where inhouse is not installed, so it imports nothing else of inhouse.
"""
