description: Choose the least number of steps on validation data, with the smallest task first.
extends: vqa_small
tasks: [abnormality, slake]
orders: [[abnormality, slake]]
methods: [ecsa, neighbour_vote]
datasets.vqa_rad.val_fraction: 0.25
max_scored_items: 450
space:
  mode: grid
  method: ecsa
  settings:
    train.min_steps: [0, 60, 180]
    self_retrieval: [0.8, 1]
