description: Sequential training and the three EWCs, each tuned alike, on 20 orders with two seeds each.
extends: seg_dino
methods: [mean_mask, sequential, ewc, self_adaptive_ewc, pa_ewc]
orders: balanced:20
repeats: 2
metrics: []
tune:
  trials: 12
  runs: 10
  settings:
    lr_scale: [0.1, 0.3, 1] # A lower rate alone reduces forgetting, so every method gets it.
    w_ewc: [1, 3, 10, 30]
    sequential.lr_scale: [0.01, 0.03, 0.1, 0.3, 1]
