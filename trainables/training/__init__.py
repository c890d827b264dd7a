"""The one training loop, and the tools that methods use around it.

A problem supplies a `Learner` (`learner.py`): a model and one task's data. `loop.train` trains it,
with a method's penalty added to the loss. Between trainings a method may measure the model
(`gradients.py`), store items (`buffer.py`) or attach networks to it (`adapters.py`).

`adapters` loads torch, and `ray_train` loads Ray. Import those inside the function that needs them.
"""
