description: Five medical data sets, cut down, and a small prompted decoder on frozen DINOv2 features.
problem: segmentation
methods: [mean_mask, sequential, pa_ewc]
seeds: [43, 44, 45]
orders: all
order_sets:
  paper: # PA-EWC's Table 4
    - [kvasir, isic, cxr, busi, camus]
    - [cxr, camus, busi, isic, kvasir]
    - [camus, kvasir, cxr, busi, isic]
    - [isic, camus, kvasir, cxr, busi]
    - [cxr, kvasir, camus, isic, busi]
model: {name: frozen, size: 168, vision: facebook/dinov2-small, text: sentence-transformers/all-MiniLM-L6-v2}
score_at: mask_size
metrics: ["trainables.segmentation.surface:surface_metrics"]
w_dice: 1
train: {epochs: 12, batch_size: 16, lr: 0.006}
datasets: # The limits make a whole download cost the same as a subset.
  kvasir: {preset: kvasir_seg, root: kvasir-seg, val_fraction: 0.11, test_fraction: 0.11, limit: 280, eval_limit: 60}
  isic: {preset: isic, root: isic-2018, val_fraction: 0.12, test_fraction: 0.12, limit: 280, eval_limit: 60}
  cxr:
    preset: covid_cxr
    root: cxr-covid
    targets: [right lung, left lung, cardiomediastinum, airways, ground glass opacities]
    val_fraction: 0.19
    test_fraction: 0.19
    limit: 280
    eval_limit: 60
  busi: {preset: busi, root: busi, val_fraction: 0.11, test_fraction: 0.11, limit: 280, eval_limit: 60}
  camus: {preset: camus, root: camus, limit: 280, eval_limit: 60}
