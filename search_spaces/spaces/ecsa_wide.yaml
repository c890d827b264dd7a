description: ECSA's Fig. 5 over ranges in which the settings act, with a control and two baselines.
mode: one_at_a_time
method: ecsa
settings:
  lambda: [0.01, 0.1, 1, 10, 100] # Adam all but undoes a smaller change.
  tau: [0.01, 0.07, 0.5]
  theta: [0.2, 0.4, 0.6, 0.85] # Few of the stand-in referee's cosines are above 0.6.
lines:
  VQA-RAD: {tasks: [vqa_rad]}
  SLAKE: {tasks: [slake]}
metrics: [log_likelihood, matching]
paired_over: items
study:
  methods: [ecsa, ecsa_no_contrastive, neighbour_vote, question_lookup]
  measures: [log_likelihood, matching]
  self_retrieval: 0.8 # At 1 the decoder learns only to copy, whatever the fusion makes.
  orders: all
  labels:
    ecsa: ECSA
    ecsa_no_contrastive: no contrastive loss
    neighbour_vote: neighbour vote
    question_lookup: question lookup
for_problem:
  generated_vqa: # study=vqa_demo, which has neither data set.
    lines:
      colour: {tasks: [generated_colour]}
      place: {tasks: [generated_place]}
