description: PA-EWC and its baselines, each tuned alike, with two small models.
methods: [mean_mask, sequential, ewc, self_adaptive_ewc, pa_ewc, lwf, replay, derpp, packnet,
  progressive, individual, joint]
compare_with: pa_ewc
orders: balanced:20
repeats: 2
benchmarks:
  dino: {extends: seg_dino}
  unet:
    extends: seg_cpu
    model.size: 32
    pretraining.epochs: 20
    train.epochs: 3
    # The last four need a whole model to adapt.
    methods: [mean_mask, sequential, ewc, self_adaptive_ewc, pa_ewc, lwf, replay, derpp, packnet,
      progressive, individual, joint, lora, clip_adapter, moe_adapters, zscl]
tune:
  trials: 9
  runs: 6
  settings:
    lr_scale: [0.1, 1, 3] # A lower rate alone reduces forgetting, so every method gets it.
    w_ewc: [0.1, 1, 10]
    lwf.w_lwf: [0.1, 1, 10]
    replay.w_replay: [0.3, 1, 3]
    derpp.alpha: [0.001, 0.01, 0.1]
    packnet.prune: [0.6, 0.75, 0.9]
    zscl.w_anchor: [0.001, 0.01, 0.1]
    lora.lr_scale: [2, 8, 32]
    clip_adapter.lr_scale: [0.5, 2, 8]
    moe_adapters.lr_scale: [0.5, 2, 8]
