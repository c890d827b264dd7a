description: Generated tasks and a tiny U-Net. Needs no data.
problem: generated_segmentation
anywhere: true
tasks: [generated_polyp, generated_mole, generated_xray, generated_tumor]
methods: [mean_mask, sequential, ewc, pa_ewc]
seeds: [43, 44, 45]
orders: all
order_sets:
  paper: # PA-EWC's Table 4, on the generated counterparts of four of its data sets
    - [generated_polyp, generated_mole, generated_xray, generated_tumor]
    - [generated_xray, generated_tumor, generated_mole, generated_polyp]
    - [generated_polyp, generated_xray, generated_tumor, generated_mole]
    - [generated_mole, generated_polyp, generated_xray, generated_tumor]
    - [generated_xray, generated_polyp, generated_mole, generated_tumor]
model: {name: unet, size: 16, widths: [16, 16]}
train: {epochs: 8, batch_size: 8, lr: 0.015}
# Each method's best on validation data in `space=ewc_grid methods=NAME`. w_ewc=300 was tried too.
sequential: {lr_scale: 1}
ewc: {lr_scale: 2, w_ewc: 30}
pa_ewc: {lr_scale: 2, w_ewc: 100}
zscl: {w_anchor: 0.001} # Its paper's 1 goes with a learning rate of 1e-5, and stops this model.
w_dice: 1
resources: {gpus: 0} # A GPU would spend longer starting than this model needs to train.
