description: Class-incremental learning of six small digits, two at a time. Needs no data.
problem: digits
methods: [sequential, replay, derpp, nearest_mean]
classes: 6
increment: 2
orders: all+balanced:24 # The balanced runs give the means, and their orders a second seed.
model: {hidden: [32]}
train: {epochs: 5, batch_size: 32, lr: 0.01}
buffer: 20
resources: {gpus: 0} # A GPU would spend longer starting than this model needs to train.
