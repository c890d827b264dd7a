description: Class-incremental Split MNIST, as Buzzega et al. (2020) set it up. Needs mnist.npz.
problem: classification
data: {path: mnist.npz, published: true}
methods: [sequential, ewc, lwf, replay, derpp]
seeds: [43, 44, 45]
groups: {a: [0, 1], b: [2, 3], c: [4, 5], d: [6, 7], e: [8, 9]}
orders: a>b>c>d>e
val_fraction: 0.01 # Nothing is tuned here, and the paper trains on every image.
model: {hidden: [100, 100], head: fixed}
# Every value below is from the authors' code.
train: {optimizer: sgd, lr: 0.03, epochs: 1, batch_size: 10, weight_decay: 0, schedule: constant}
buffer: 200
ewc: {online_ewc: true, w_ewc: 90, fisher_scale: 1, fisher_samples: 500}
lwf: {w_lwf: 0.25} # Theirs has no factor of the temperature's square.
replay: {lr_scale: 0.1667} # Their rate is 0.01, on the mean of two batches whose losses we add.
derpp: {alpha: 0.2, beta: 1, replay_batch_size: 128}
resources: {gpus: 0}
