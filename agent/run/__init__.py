"""The collaborators of the loop. `spec.py` describes a run, and `state.py` holds one while it is under way."""
