problem: command
tasks: [a, b, c]
gain: 2
command:
  train: python3 -S train.py --from={checkpoint} {task} {seed} {gain} {out}
  score: sh score.sh {checkpoint} {task} {out}
  metric: accuracy
