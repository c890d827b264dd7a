description: ECSA on subsets of five medical VQA tasks, with small models that train on one core.
extends: vqa_paper
seeds: [43]
orders: all
executor: ray
model:
  vision: facebook/dinov2-small
  language: google/flan-t5-small
  referee: sentence-transformers/all-MiniLM-L6-v2
  image_size: 140
  answer_batch: 8 # As fast as 32 on a processor, and more often recalled.
train: {epochs: 2, min_steps: 60, patience: null}
max_train_items: 600
max_scored_items: 50
published:
  differences:
    models: >-
      The paper uses BiomedCLIP at 224 px and Flan-T5-Base. This study's stand-ins are far smaller,
      are not medical models, and are trained for less long.
    subsets: This study trains and scores on subsets, which the notes above count.
