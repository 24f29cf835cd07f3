"""The rules that allow, ask or deny, as data and pure functions."""
