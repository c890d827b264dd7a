"""A script for orders of classes."""

CLASSES = range(6)


def train(state, task, classes):
    return (state or 0) / 2 + sum(classes)


def score(state, task, classes):
    return {"score": state + max(classes), "items": 10 + min(classes)}
