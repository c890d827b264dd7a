description: ECSA's Table 1 beside plain baselines, and VQA-RAD under both protocols.
extends: vqa_table1_cpu
define: {nearest_neighbour: neighbour_vote}
methods: [ecsa, neighbour_vote, nearest_neighbour, classifier, classifier_no_image, question_lookup]
compare_with: ecsa
nearest_neighbour: {voters: 1}
score_val: false
model.answer_batch: 128
train.epochs: 3
self_retrieval: 0.8 # Best on validation data when the first task is a whole data set.
tasks: [vqa_rad]
datasets.vqa_rad.val_fraction: 0 # readings.yaml has made the choices.
benchmarks:
  slake: {tasks: [slake], train.epochs: 2}
  vqa_rad: {}
  larger_models:
    model: {vision: google/siglip-base-patch16-224, image_size: 224, language: google/flan-t5-base}
  mevf:
    datasets.vqa_rad: {format: vqa_rad_mevf, keep_test_rewordings: true}
    train.epochs: 2
  mevf_clean: # Only the rewordings of test questions are left out.
    datasets.vqa_rad: {format: vqa_rad_mevf}
    methods: [neighbour_vote, nearest_neighbour, classifier, classifier_no_image, question_lookup]
    compare_with: classifier
