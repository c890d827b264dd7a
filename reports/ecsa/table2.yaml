description: ECSA's Table 2. Train on one data set, and answer the other's questions with one neighbour.
extends: vqa_table2_cpu
methods: [ecsa, neighbour_vote, question_lookup]
compare_with: ecsa
seeds: [43, 44]
score_val: false
model.answer_batch: 128
train: {epochs: 1, min_steps: 200}
datasets.vqa_rad.val_fraction: 0
max_scored_items: 500
