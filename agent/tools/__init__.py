"""The tools that a model can call, a file each. `definition.py` says what a tool is, and `builtin.py` lists ours."""
