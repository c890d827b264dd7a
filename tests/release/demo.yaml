# The release's `study=demo`, with the prompts that were then the default.
description: Generated tasks and a tiny U-Net. Needs no data.
problem: generated_segmentation
methods: [sequential, pa_ewc]
seeds: [43, 44]
orders: all
order_sets:
  paper: # PA-EWC's Table 4, on the generated counterparts of its data sets
    - [generated_polyp, generated_mole, generated_xray, generated_tumor, generated_heart]
    - [generated_xray, generated_heart, generated_tumor, generated_mole, generated_polyp]
    - [generated_heart, generated_polyp, generated_xray, generated_tumor, generated_mole]
    - [generated_mole, generated_heart, generated_polyp, generated_xray, generated_tumor]
    - [generated_xray, generated_polyp, generated_heart, generated_mole, generated_tumor]
model: {name: unet, size: 16, widths: [16, 16]}
train: {epochs: 5, batch_size: 8, lr: 0.015}
zscl: {w_anchor: 0.001} # Its paper's 1 goes with a learning rate of 1e-5, and stops this model.
w_dice: 1
resources: {gpus: 0} # A GPU would spend longer starting than this model needs to train.
prompts: {tier: adaptive, eval: same}
