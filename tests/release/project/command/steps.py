def of(task):
    return "abc".index(task) + 1
