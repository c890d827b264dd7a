def next_total(before, step):
    return before / 2 + step
