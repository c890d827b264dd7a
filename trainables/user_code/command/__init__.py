"""Any program as a stage: `problem=command`. Its checkpoint is a folder that only it opens.

problem     the commands as a problem and its methods
classes     the subclasses of those for one study, with its placeholders as settings
settings    what a study says under `command`, and whether that makes a method
template    a command line with placeholders, and what is wrong with one
files       the files that a command line names, which count in the keys
outputs     the scores and the curves that a program writes
process     running one command, with its own cores and GPU
"""
