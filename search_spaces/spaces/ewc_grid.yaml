description: The learning rate and w_ewc together, on eight balanced runs. The demo is tuned with it.
mode: grid
settings:
  lr_scale: [0.25, 0.5, 1, 2, 4]
  w_ewc: [1, 3, 10, 30, 100]
study:
  orders: balanced:8
