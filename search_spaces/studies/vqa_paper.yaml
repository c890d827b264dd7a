description: ECSA's set-up. BiomedCLIP and Flan-T5-Base on five tasks from VQA-RAD and SLAKE.
problem: vqa
methods: [ecsa]
seeds: [43, 44, 45]
tasks: [abnormality, organ, plane_modality, attributes, mixed]
orders: paper
order_sets:
  paper: [[abnormality, organ, plane_modality, attributes, mixed]]
executor: train
model:
  vision: microsoft/BiomedCLIP-PubMedBERT_256-vit_base_patch16_224
  language: google/flan-t5-base
  referee: microsoft/BiomedCLIP-PubMedBERT_256-vit_base_patch16_224
train: {epochs: 30, patience: 5, batch_size: 16, lr: 1.0e-4, schedule: linear}
datasets: # Only those that the chosen tasks use need to be there.
  vqa_rad: {format: vqa_rad, root: vqa-rad, val_by: question}
  slake: {format: slake, root: slake}
  pathvqa: {format: pathvqa, root: path-vqa}
  vqa_med_2019: {format: vqa_med_2019, root: vqa-med-2019}
  roco_v2: {format: roco_v2, root: roco-v2, val_fraction: 0} # For first_memory=roco_v2
filters:
  abnormality:
    - {dataset: vqa_rad, where: {question_type: [ABN]}}
  organ:
    - {dataset: slake, where: {content_type: [Organ]}}
  plane_modality:
    - {dataset: vqa_rad, where: {question_type: [PLANE, MODALITY]}, unless: {question_type: [ABN]}}
  attributes:
    - {dataset: slake, where: {content_type: [Color, Shape, Size, Position]}}
  mixed:
    - {dataset: vqa_rad, unless: {question_type: [ABN, PLANE, MODALITY]}}
    - {dataset: slake, unless: {content_type: [Organ, Color, Shape, Size, Position]}}
  vqa_rad: [{dataset: vqa_rad}]
  slake: [{dataset: slake}]
  pathvqa: [{dataset: pathvqa}]
  vqa_med_2019: [{dataset: vqa_med_2019}]
published:
  source: ECSA, Table 4
  order: abnormality>organ>plane_modality>attributes>mixed
  differences:
    training: The paper gives neither the number of epochs nor a rule for stopping.
    memory: The paper's memory begins with ROCO-v2. Ours does so only with first_memory=roco_v2.
    vqa_rad: >-
      For VQA-RAD the paper counts 3,515 questions, as MEVF's files do, whose training set holds 284
      rewordings of test questions. By default this study reads the official 2,248, and validates on a tenth
      of the training questions.
    table: >-
      The paper names its tasks loosely, so the filters are ours, and so is reading a data set's
      accuracy as a mean over tasks. It freezes the module after the first training, as ecsa does,
      but its ablations forget, so they are run like ecsa_continual. Its text gives other
      forgetting than its table: 18.5, 33.2, 26.1 and 21.3.
  figures:
    - {name: "ECSA, VQA-RAD", value: 80.15, method: ecsa, metric: accuracy_on_vqa_rad}
    - {name: "ECSA, SLAKE", value: 85.1, method: ecsa, metric: accuracy_on_slake}
    - {name: "ECSA, forgetting", value: 13.5, method: ecsa, score: forgetting}
    - {name: "ECSA, VQA-RAD", value: 80.15, method: ecsa_continual, metric: accuracy_on_vqa_rad}
    - {name: "ECSA, SLAKE", value: 85.1, method: ecsa_continual, metric: accuracy_on_slake}
    - {name: "ECSA, forgetting", value: 13.5, method: ecsa_continual, score: forgetting}
    - {name: "w/o PKC, VQA-RAD", value: 55.1, method: ecsa_no_pkc, metric: accuracy_on_vqa_rad}
    - {name: "w/o PKC, SLAKE", value: 60.3, method: ecsa_no_pkc, metric: accuracy_on_slake}
    - {name: "w/o PKC, forgetting", value: 32.2, method: ecsa_no_pkc, score: forgetting}
    - {name: "w/o CSDM, VQA-RAD", value: 68.9, method: ecsa_no_csdm, metric: accuracy_on_vqa_rad}
    - {name: "w/o CSDM, SLAKE", value: 73.1, method: ecsa_no_csdm, metric: accuracy_on_slake}
    - {name: "w/o CSDM, forgetting", value: 21.1, method: ecsa_no_csdm, score: forgetting}
    - {name: "w/o debiased mining, VQA-RAD", value: 71.5, method: ecsa_no_debias, metric: accuracy_on_vqa_rad}
    - {name: "w/o debiased mining, SLAKE", value: 75.8, method: ecsa_no_debias, metric: accuracy_on_slake}
    - {name: "w/o debiased mining, forgetting", value: 19.3, method: ecsa_no_debias, score: forgetting}
