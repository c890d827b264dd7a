description: PA-EWC's Tables 3 and 5 with its own model, and every method tuned alike. It has not been run.
extends: seg_paper
methods: [mean_mask, sequential, ewc, self_adaptive_ewc, pa_ewc, lwf, replay, derpp, packnet,
  progressive, individual, lora, clip_adapter, moe_adapters, zscl]
compare_with: pa_ewc
orders: balanced:10
tune:
  trials: 9
  runs: 4
  settings:
    lr_scale: [0.1, 1, 3] # A lower rate alone reduces forgetting, so every method gets it.
    w_ewc: [0.1, 1, 10]
    lwf.w_lwf: [0.1, 1, 10]
    replay.w_replay: [0.3, 1, 3]
    derpp.alpha: [0.001, 0.01, 0.1]
    packnet.prune: [0.6, 0.75, 0.9]
    zscl.w_anchor: [0.01, 0.1, 1]
    lora.lr_scale: [2, 8, 32]
    clip_adapter.lr_scale: [0.5, 2, 8]
    moe_adapters.lr_scale: [0.5, 2, 8]
