description: Choose the keys and the share of self-retrieval on validation data.
extends: vqa_small
tasks: [vqa_rad, slake]
orders: [[vqa_rad, slake]]
methods: [ecsa, neighbour_vote]
datasets.vqa_rad.val_fraction: 0.25
train: {epochs: 2, min_steps: 0}
self_retrieval: 0.8
max_scored_items: 450
space:
  method: ecsa
  settings:
    keys: [untrained, first]
    self_retrieval: [0, 0.5, 0.8, 1]
