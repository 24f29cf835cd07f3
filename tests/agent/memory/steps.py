from inhouse.agent.memory import recall


def add(memory, text, scope="project", **details):
    return memory.add(memory.draft(text, "fact", "user", **details), scope)


def told(memory, task, budget=600, **options):
    """The texts that a run with this task is given."""
    return [held.note.text for held in recall.choose(memory.search(task, 20), budget, 0.32, **options).shown]


def listed(memory):
    return sorted(held.note.text for held in memory.notes())
