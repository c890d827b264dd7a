description: PA-EWC's set-up. CLIPSeg on five medical data sets, with medvlsm's splits and prompts.
problem: segmentation
methods: [sequential, ewc, self_adaptive_ewc, pa_ewc]
seeds: [43, 44, 45]
orders: paper
order_sets:
  paper: # PA-EWC's Table 4
    - [kvasir, isic, cxr, busi, camus]
    - [cxr, camus, busi, isic, kvasir]
    - [camus, kvasir, cxr, busi, isic]
    - [isic, camus, kvasir, cxr, busi]
    - [cxr, kvasir, camus, isic, busi]
executor: train
store: {max_gb: 200}
resources: {gpus: 1}
model: {name: clipseg, size: 512, weights: CIDAS/clipseg-rd64-refined}
train: {epochs: 50, patience: 10, batch_size: 16, lr: 1.0e-4, weight_decay: 1.0e-2}
# data_root is medvlsm's data folder, with each download unpacked into its root. Only CAMUS must be
# converted, which seg_downloads avoids. A tier that is not mapped is measured from the mask.
# The paper scores with such prompts too. For that, pass prompts.tier=adaptive prompts.eval=same.
datasets:
  kvasir:
    preset: medvlsm
    root: kvasir_polyp
    expect: {train: 800, val: 100, test: 100}
    prompts: {basic: p1, visual: p4, medical: p7, comprehensive: p9}
  isic:
    preset: medvlsm
    root: isic
    expect: {train: 810, val: 90, test: 379}
    prompts: {basic: p1, visual: p4, medical: p7, comprehensive: p9}
  cxr:
    preset: medvlsm
    root: chexlocalize
    expect: {train: 1279, val: 446, test: 452}
    prompts: {basic: p1, visual: p3, spatial: p4, medical: p6, comprehensive: p5}
  busi:
    preset: medvlsm
    root: busi
    expect: {train: 624, val: 78, test: 78}
    prompts: {visual: p4, spatial: p5, comprehensive: p6} # p1 and p2 say "No tumor" of a normal case.
  camus:
    preset: medvlsm
    root: camus
    expect: {train: 4800, val: 600, test: 600}
    prompts: {basic: p1, spatial: p2, medical: p3, comprehensive: p7}
