description: PA-EWC's Fig. 2. The wording that it trains on, on the first ten runs of ewc.yaml.
extends: seg_dino
methods: [pa_ewc, sequential, mean_mask]
sequential: {lr_scale: 0.1}
orders: balanced:10
metrics: []
space:
  method: pa_ewc
  settings:
    prompts.tier: [basic, comprehensive, adaptive]
