"""Any program as a stage: `problem=command`. Its checkpoint is a folder that only it opens.

problem     the commands as a problem and its methods
whole       the method whose one command runs a whole order
classes     the subclasses of those for one study, with its placeholders as settings
settings    what a study says under `command`, and whether that makes a method
template    a command line with placeholders, and what is wrong with one
configs     configuration files with placeholders
view        a folder of a run's own, which looks like the program's
files       the files that a command line names, which count in the keys
outputs     the scores and the curves that a program writes
call_reader the program that calls a user's own reader of scores
process     running one command, with its own cores and GPU
"""
