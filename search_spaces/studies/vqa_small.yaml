description: vqa_paper on the whole data, with small models and one epoch, for a processor.
extends: vqa_paper
seeds: [43]
executor: ray
model:
  vision: facebook/dinov2-small
  language: google/flan-t5-small
  referee: sentence-transformers/all-MiniLM-L6-v2
  image_size: 140
  answer_batch: 128
train: {epochs: 1, min_steps: 60, patience: null, lr: 2.0e-4}
published:
  differences:
    models: >-
      The paper uses BiomedCLIP at 224 px and Flan-T5-Base. This study's stand-ins are far smaller,
      are not medical models, and are trained for less long.
