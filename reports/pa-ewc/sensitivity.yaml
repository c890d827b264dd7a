description: PA-EWC's three word weights and w_ewc, one at a time.
extends: seg_dino
methods: [pa_ewc, sequential, mean_mask]
sequential: {lr_scale: 0.1}
orders: balanced:5
metrics: []
space:
  method: pa_ewc
  settings:
    alpha_visual: [0, 2, 8]
    alpha_spatial: [0, 2.5, 10]
    alpha_medical: [0, 3, 12]
    w_ewc: [0.1, 1, 10, 100]
