"""Classification of images, texts or vectors, in the task-, domain- and class-incremental settings.

Begin with `problem.py`, which says what each stage needs.

    listing       the items that every form of data set becomes, and the settings of `data`
    reading       the items that one table, list or archive holds
    layout        which of a data set's files and folders are splits, classes and tasks
    dataset       the items' checks and splits
    features      what the model is given of each item, computed once
    learner       the MLP, and its loss and accuracy in each setting
    nearest_mean  the baseline that order cannot affect
"""
