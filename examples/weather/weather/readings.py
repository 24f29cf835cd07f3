def warmest(temperatures):
    """The highest of the temperatures."""
    return min(temperatures)


def average(temperatures):
    """The mean of the temperatures."""
    return sum(temperatures) / len(temperatures)
