description: PA-EWC beside the other baselines of its Table 3, on the first ten runs of ewc.yaml.
extends: seg_dino
methods: [mean_mask, sequential, ewc, pa_ewc, lwf, replay, derpp, packnet, progressive, individual]
compare_with: pa_ewc
orders: balanced:10
metrics: []
# As ewc.yaml tuned them. It left pa_ewc at its defaults.
sequential: {lr_scale: 0.1}
ewc: {w_ewc: 1}
# The best of three to seven values each, on the validation data of one other run. So were the
# defaults of the remaining methods.
lwf: {lr_scale: 0.1}
derpp: {alpha: 0.01}
