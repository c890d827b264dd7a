description: ECSA's Table 4. Five tasks in the paper's order, each ablation, and stale keys as a control.
extends: vqa_small
define: {stale_keys: ecsa_continual, nearest_neighbour: neighbour_vote}
methods: [ecsa, ecsa_continual, ecsa_no_pkc, ecsa_no_csdm, ecsa_no_debias, stale_keys,
  neighbour_vote, nearest_neighbour, classifier, classifier_no_image, question_lookup]
stale_keys: {keys: stale}
nearest_neighbour: {voters: 1}
compare_with: ecsa_continual
seeds: [43, 44]
score_val: false
datasets.vqa_rad.val_fraction: 0
max_scored_items: 200
