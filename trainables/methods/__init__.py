"""Continual-learning methods that suit any problem with a `Learner`, one to a file.

Each extends `Sequential`, which is plain fine-tuning. Most give it a `penalty` to add to the loss,
and a `consolidate` that keeps what the penalty needs: `replay.py` is the shortest to copy.
`bases.py` has what several of them share.

A study can name a method once it is listed in `GradientProblem.methods`, or in
`PromptedProblem.methods` if it needs prompts. Take torch from `trainables.lazy`.
"""
