"""Computing plans: `Executor(site).run(rounds, store)`.

The `scheduler` picks the next stages, and the `driver` hands them out as jobs and acts on what
comes back. A `worker` computes a job, in this process or as a trial of one Ray Tune experiment.
"""
