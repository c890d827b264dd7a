# Copy this into Mammoth's folder. Its one seed draws both the order and the training, so each of
# the seeds 1 to 6 is followed by the next one that gives the same five pairs in the same order.
problem: command
classes: 10
increment: 2
methods: [er, er_ace, derpp]
orders: by_seed:inverse
seeds: [1, 119287, 2, 400479, 3, 17247, 4, 163145, 5, 114535, 6, 189661]
python: python
command:
  run: >
    {python} main.py --model {method} --buffer_size 200
    --dataset seq-mnist --lr 0.03 --batch_size 10 --fitting_mode iters --n_iters 100
    --seed {seed} --permute_classes 1 --results_path {out} --num_workers 0 --non_verbose 1
  scores: "**/logs.pyd"
  metric: accuracy
derpp:
  command:
    run: >
      {python} main.py --model derpp --buffer_size 200 --alpha 0.2 --beta 1
      --dataset seq-mnist --lr 0.03 --batch_size 10 --fitting_mode iters --n_iters 100
      --seed {seed} --permute_classes 1 --results_path {out} --num_workers 0 --non_verbose 1
sgd:
  command:
    run: >
      {python} main.py --model sgd
      --dataset seq-mnist --lr 0.03 --batch_size 10 --fitting_mode iters --n_iters 100
      --seed {seed} --permute_classes 1 --results_path {out} --num_workers 0 --non_verbose 1
