description: Does PA-EWC end higher after CAMUS than after BUSI, and is the first task's A = 1 why?
define: {pa_ewc_even: pa_ewc}
methods: [mean_mask, ewc, pa_ewc, pa_ewc_even]
compare_with: pa_ewc
orders: balanced:10
seeds: [1000]
metrics: []
ewc: {w_ewc: 3}
pa_ewc_even: {first_similarity: 0.45} # As a later task's usually is.
benchmarks:
  camus: {extends: seg_dino, restrict.first: camus}
  busi: {extends: seg_dino, restrict.first: busi}
