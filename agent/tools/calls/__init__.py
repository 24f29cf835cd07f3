"""How tools are shown to a model, and how its calls become ours. Hooks, rules and events see only ours."""
