description: ECSA's Fig. 5, with five values of each setting, over ranges in which they act.
extends: vqa_small
datasets.vqa_rad.val_fraction: 0.25
space: ecsa_wide
space.settings.tau: [0.01, 0.03, 0.07, 0.2, 0.5]
space.settings.theta: [0.2, 0.4, 0.6, 0.85, 1]
space.lines.VQA-RAD.train.epochs: 2
