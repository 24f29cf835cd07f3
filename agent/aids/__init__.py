"""Help for small models. Each aid is switched on by the profile, and none knows a model or a task."""
